import signal
import subprocess
import sys
import textwrap
import time

import pytest

import leaseq

# A shell starts a background job with SIGINT ignored, which the scripts below would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"


@pytest.fixture(params=["owning", "attached"])
def engine(request, path):
    with leaseq.open(path, durability="process") as owner, leaseq.open(path, durability="process") as attached:
        assert owner.is_owner and not attached.is_owner
        yield owner if request.param == "owning" else attached


@pytest.fixture
def jobs(engine):
    return engine.declare("jobs")


@pytest.fixture
def script(path):
    """Starts a program that has `engine` and `jobs`, and returns once it has printed a line."""
    started = []

    def start(body):
        start = f"import leaseq, time\nengine = leaseq.open({str(path)!r}, durability='process')\njobs = engine.declare('jobs')\n"
        command = [sys.executable, "-u", "-c", start + textwrap.dedent(body)]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline(), started[-1].stderr.read()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def eventually(is_so):
    deadline = time.monotonic() + 30
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def counts(queue):
    stats = queue.stats()
    return stats.ready, stats.delayed, stats.leased, stats.dead
