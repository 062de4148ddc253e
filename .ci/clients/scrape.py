"""Reads the metrics with Prometheus's own parser, after redis_py.py has run. Usage: scrape.py PORT"""

import http.client
import sys

from prometheus_client.parser import text_string_to_metric_families

connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
connection.request("GET", "/metrics")
text = connection.getresponse().read().decode()
families = {family.name: family for family in text_string_to_metric_families(text)}

assert families["leaseq_sync_seconds"].type == "histogram"
acked = {sample.labels["queue"]: sample.value for sample in families["leaseq_queue_acked"].samples}
assert acked["py"] == 3 * 1002, acked
print(f"{len(families)} metric families: ok")
