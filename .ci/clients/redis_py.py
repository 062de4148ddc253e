"""A whole cycle with redis-py. Usage: redis_py.py PORT [PASSWORD]"""

import sys
import threading

import redis

PORT = int(sys.argv[1])
PASSWORD = sys.argv[2] if len(sys.argv) > 2 else None


def as_map(reply):
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2]))


def cycle(client):
    call = client.execute_command
    payload = bytes(range(256))
    sent, duplicate = call("Q.PUT", "py", payload, "DEDUPE", "k", "HEADER", "trace", "a1")
    assert duplicate == 0 and call("Q.PUT", "py", "again", "DEDUPE", "k") == [sent, 1]
    [[got, receipt, *rest]] = call("Q.GET", "py")
    assert (got, rest) == (sent, [1, payload, None, [b"trace", b"a1"]]), rest
    assert call("Q.EXTEND", "py", receipt, 60000) == 1
    assert call("Q.NACK", "py", receipt, "DEAD", "broken") == 1
    assert call("Q.DEAD", "py")[0][:4] == [sent, 1, b"broken", payload]
    assert call("Q.REDRIVE", "py", "ALL") == 1
    assert call("Q.ACK", "py", call("Q.GET", "py")[0][1]) == 1


def blocking_and_pipelines(client):
    call = client.execute_command
    threading.Timer(0.05, call, ["Q.PUT", "py", "late"]).start()
    [[_, receipt, _, payload, _, _]] = call("Q.GET", "py", "BLOCK", 4000)
    assert payload == b"late"

    step = client.pipeline()
    step.execute_command("Q.ACK", "py", receipt)
    step.execute_command("S.APPEND", "py", "done")
    assert step.execute() == [1, 1]

    many = client.pipeline(transaction=False)
    for number in range(1000):
        many.execute_command("Q.PUT", "py", number)
    many.execute_command("Q.GET", "py", "COUNT", 1000)
    leases = many.execute()[-1]
    assert [int(lease[3]) for lease in leases] == list(range(1000))
    assert call("Q.ACK", "py", *(lease[1] for lease in leases)) == 1000


def follow(client):
    connection = client.connection_pool.make_connection()
    connection.send_command("S.FOLLOW", "py", 0)
    assert connection.read_response() == b"OK"
    assert client.execute_command("S.EMIT", "py", "typing") == 1
    pushes = [connection.read_response(push_request=True) for _ in range(3)]
    assert pushes == [[b"event", 1, b"done"], [b"tip", 1], [b"delta", b"typing"]], pushes
    connection.disconnect()


for settings in [{}, {"protocol": 2}, {"protocol": 3}]:
    client = redis.Redis(host="127.0.0.1", port=PORT, password=PASSWORD, **settings)
    assert client.ping() and client.info()["loading"] == 0
    assert client.execute_command("Q.DECLARE", "py") == b"OK"
    assert client.execute_command("S.DECLARE", "py") == b"OK"
    cycle(client)
    blocking_and_pipelines(client)
    follow(client)
    stats = as_map(client.execute_command("Q.STATS", "py"))
    assert [stats[name] for name in (b"ready", b"leased", b"dead")] == [0, 0, 0]
    assert client.execute_command("S.DROP", "py") == 1
    try:
        client.execute_command("Q.GET", "missing")
        raise AssertionError("an undeclared queue was accepted")
    except redis.ResponseError as error:
        assert str(error).startswith("NOQUEUE"), error
print(f"redis-py {redis.__version__}: ok")
