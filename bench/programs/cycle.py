"""cycle.py MODULE DIRECTORY SECONDS: prints the cycles a second, after a warm-up of a tenth of that time."""

import importlib
import os
import sys
import time
from collections.abc import Callable

PAYLOADS = [os.urandom(64).hex() for _ in range(64)]

# Each side runs one cycle for each payload. The peers keep acknowledged rows until they are told to clear them.
Side = Callable[[], None]


def on_leaseq(directory: str) -> Side:
    jobs = importlib.import_module("leaseq").open(directory, durability="process").declare("jobs")
    payloads = [text.encode() for text in PAYLOADS]

    def run() -> None:
        for payload in payloads:
            jobs.put(payload)
            lease = jobs.get()
            assert lease.payload == payload and lease.ack()

    return run


def on_litequeue(directory: str) -> Side:
    jobs = importlib.import_module("litequeue").LiteQueue(f"{directory}/jobs.db")

    def run() -> None:
        for payload in PAYLOADS:
            jobs.put(payload)
            message = jobs.pop()
            assert message.data == payload
            jobs.done(message.message_id)
        jobs.prune()

    return run


def on_persistqueue(directory: str) -> Side:
    jobs = importlib.import_module("persistqueue").SQLiteAckQueue(directory)
    # Its default syncs each commit, which `Process` mode and litequeue do not.
    jobs._putter.execute("PRAGMA synchronous = NORMAL")

    def run() -> None:
        for payload in PAYLOADS:
            jobs.put(payload)
            item = jobs.get(raw=True)
            assert item["data"] == payload
            jobs.ack(id=item["pqid"])
        jobs.clear_acked_data(keep_latest=0)

    return run


def rate(run: Side, seconds: float) -> float:
    start, cycles = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        run()
        cycles += len(PAYLOADS)
    return cycles / (time.perf_counter() - start)


module, directory, seconds = sys.argv[1:]
side = {"leaseq": on_leaseq, "litequeue": on_litequeue, "persistqueue": on_persistqueue}[module](directory)
rate(side, float(seconds) / 10)
print(rate(side, float(seconds)))
