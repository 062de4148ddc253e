import multiprocessing
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from pathlib import Path

import pytest
from conftest import counts, eventually

import leaseq


def produce(jobs, first):
    for number in range(first, first + 100):
        jobs.put(str(number))


def open_and_produce(path, first):
    global kept_open
    kept_open = leaseq.open(path, durability="process")
    produce(kept_open.queue("jobs"), first)


def run_all(method, target, argument):
    context = multiprocessing.get_context(method)
    children = [context.Process(target=target, args=(argument, first)) for first in range(0, 400, 100)]
    for child in children:
        child.start()
    for child in children:
        child.join()
    assert [child.exitcode for child in children] == [0] * 4


def numbers(jobs):
    return sorted(int(it.payload.strip(b"/")) for it in jobs.peek(10_000))


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_use_the_queue_that_they_are_given(jobs, method):
    run_all(method, produce, jobs)
    assert numbers(jobs) == list(range(400))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_children_that_never_close_hand_the_directory_on(path, method):
    with leaseq.open(path) as engine:
        engine.declare("jobs")
    run_all(method, open_and_produce, path)
    assert not (path / "leaseq.sock").exists()
    with leaseq.open(path) as engine:
        assert numbers(engine.queue("jobs")) == list(range(400))


def test_a_fork_beside_busy_threads_can_use_all_that_it_inherits(engine, jobs):
    busy, audit, stop = engine.declare("busy"), engine.declare_stream("audit"), threading.Event()
    audit.append("a")
    follower = audit.follow()

    def cycle():
        while not stop.is_set():
            busy.put("a", group="g")
            busy.get().ack()

    with ThreadPoolExecutor() as pool:
        cycles = [pool.submit(cycle) for _ in range(3)]
        try:
            for _ in range(20):
                jobs.put("a")
                lease = jobs.get()
                child = multiprocessing.get_context("fork").Process(
                    target=lambda lease: sys.exit(not (lease.ack() and follower.get().seq == 1)), args=(lease,)
                )
                child.start()
                child.join()
                assert child.exitcode == 0
        finally:
            stop.set()
        assert [it.result() for it in cycles] == [None] * 3 and counts(jobs) == (0, 0, 0, 0)


def test_a_handler_can_terminate_its_own_child(jobs):
    def handle(job):
        context = multiprocessing.get_context("fork")
        started = context.Event()
        child = context.Process(target=lambda: (started.set(), threading.Event().wait(30)))
        child.start()
        started.wait()
        child.terminate()
        child.join()
        assert child.exitcode == -15

    jobs.put("a")
    assert jobs.work(handle, until_empty=True, max_attempts=1).succeeded == 1


def test_a_wait_and_a_lease_outlast_a_killed_owner(path, script):
    owner = script("jobs.put('held')\nprint('owning')\ntime.sleep(60)")
    with leaseq.open(path) as engine, ThreadPoolExecutor() as pool:
        jobs = engine.queue("jobs")
        held, waiting = jobs.get(), pool.submit(jobs.get, 30)
        owner.kill()
        eventually(lambda: engine.is_owner)
        jobs.put("late")
        assert held.ack() and waiting.result().payload == b"late"


@pytest.mark.parametrize("preload", [[], ["--preload"]], ids=["each worker opens", "the master opens"])
def test_a_forking_web_server_whose_workers_come_and_go_stores_each_request_once(path, preload):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--workers", "4", "--max-requests", "25", "--bind", f"fd://{listener.fileno()}", *preload]
        command = [sys.executable, "-m", "gunicorn", *options, "--log-level", "error", "web_app:app"]
        environment = os.environ | {"DATA": str(path)}
        with subprocess.Popen(command, cwd=Path(__file__).parent, env=environment, pass_fds=[listener.fileno()]) as server:

            def request(number):
                connection = HTTPConnection(*listener.getsockname(), timeout=60)
                connection.request("GET", f"/{number}")
                with connection.getresponse() as response:
                    assert response.status == 200
                    return response.read()

            try:
                with ThreadPoolExecutor(8) as pool:
                    workers = set(pool.map(request, range(400)))
            finally:
                server.terminate()
    assert len(workers) >= 16
    with leaseq.open(path) as engine:
        assert numbers(engine.queue("jobs")) == list(range(400))
