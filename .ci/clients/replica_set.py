"""Finds ports for three MongoDB servers on loopback, and makes a replica set of them."""

import random
import socket
import sys
import time

import pymongo


def free_ports():
    """They lie below the range that clients are given, so a restarted member finds its own free."""
    ports = []
    for port in random.sample(range(20000, 32000), 100):
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            continue
        ports.append(port)
        if len(ports) == 3:
            return ports
    sys.exit("no free ports")


def initiate(ports, password):
    hosts = [f"127.0.0.1:{port}" for port in ports]
    members = [pymongo.MongoClient(host, directConnection=True).admin for host in hosts]
    members[0].command("replSetInitiate", {
        "_id": "leaseq",
        "members": [{"_id": index, "host": host} for index, host in enumerate(hosts)],
        # Any shorter, and a busy machine holds elections that no test has asked for.
        "settings": {"electionTimeoutMillis": 4000, "heartbeatIntervalMillis": 500},
    })
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        states = [member.command("hello") for member in members]
        primaries = [member for member, state in zip(members, states) if state["isWritablePrimary"]]
        if primaries and sum(state["secondary"] for state in states) == 2:
            concern = {"w": 3, "wtimeout": 60000}
            primaries[0].command("createUser", "leaseq", pwd=password, roles=["root"], writeConcern=concern)
            return
        time.sleep(0.2)
    sys.exit("the replica set elected no primary")


if sys.argv[1] == "ports":
    print(*free_ports())
else:
    initiate(sys.argv[2:], input())
