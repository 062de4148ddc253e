import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import counts, eventually

import leaseq


def test_threads_share_a_queue_and_each_message_goes_to_one(jobs):
    def consume():
        return [lease.payload for lease in (jobs.get(30) for _ in range(500)) if lease.ack()]

    with ThreadPoolExecutor(8) as pool:
        consumers = [pool.submit(consume) for _ in range(4)]
        list(pool.map(lambda number: jobs.put(str(number)), range(2000)))
        assert sorted(int(it) for consumer in consumers for it in consumer.result()) == list(range(2000))


def test_a_close_ends_the_waits_of_other_threads(engine, jobs):
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(jobs.get), pool.submit(engine.declare_stream("audit").follow().get)]
        time.sleep(0.05)
        engine.close()
        assert [type(it.exception()) for it in waits] == [leaseq.Closed] * 2


def test_a_handlers_outcome_settles_its_job(engine, caplog):
    jobs, done = engine.declare("jobs", max_attempts=2), engine.declare("done")
    jobs.put_many(["good", "bad", "rejected", "retried", "deferred", "committed"])
    deferred = []

    def handle(job):
        match job.payload:
            case b"bad":
                raise OSError("no file \udc80")
            case b"rejected":
                raise leaseq.Reject("never")
            case b"retried" if not job.is_last_attempt:
                raise leaseq.Retry(after=0.01)
            case b"deferred" if len(deferred) < 3:
                deferred.append(job.attempt)
                raise leaseq.Defer(after=0.001)
            case b"committed":
                with engine.transaction() as step:
                    step.ack(job)
                    step.put(done, "result")

    summary = jobs.work(handle, concurrency=3, until_empty=True, backoff=0)
    assert summary == leaseq.Summary(succeeded=4, retried=2, dead_lettered=2, released=3, lost=0)
    assert [it.reason for it in jobs.dead_letters()] == ["OSError: no file \\udc80", "never"]
    assert (deferred, counts(done)[0], len(caplog.records)) == ([1, 1, 1], 1, 2)


def test_handlers_run_at_once_and_keep_their_leases_and_their_threads(jobs):
    jobs.put_many(["a"] * 8)
    barrier, local, runs = threading.Barrier(4, timeout=30), threading.local(), []

    def handle(job):
        barrier.wait()
        time.sleep(1.2 if not hasattr(local, "count") else 0)
        local.count = getattr(local, "count", 0) + 1
        runs.append((job.attempt, local.count))

    assert jobs.work(handle, concurrency=4, visibility=1, until_empty=True).succeeded == 8
    assert sorted(runs) == [(1, 1)] * 4 + [(1, 2)] * 4


def test_an_event_stops_the_work(jobs):
    stop = threading.Event()
    jobs.put("a")
    assert jobs.work(lambda job: stop.set(), stop=stop).succeeded == 1


@pytest.mark.filterwarnings("ignore")
def test_a_handler_whose_body_does_not_run_acknowledges_nothing(jobs):
    async def handle(job):
        pass

    jobs.put("a")
    for handler in [handle, None]:
        with pytest.raises(TypeError):
            jobs.work(handler)
    with pytest.raises(leaseq.Invalid):
        jobs.work(print, concurrency=0)
    assert jobs.work(lambda job: handle(job), until_empty=True, max_attempts=1).dead_lettered == 1


@pytest.mark.parametrize("wait", ["jobs.get()", "engine.declare_stream('audit').follow().get()", "jobs.work(print)"])
def test_ctrl_c_ends_a_wait(engine, script, wait):
    process = script(f"print('waiting')\n{wait}")
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == -signal.SIGINT


def test_ctrl_c_ends_a_call_on_an_owner_that_is_stopped(script):
    owner = script("print('owning')\ntime.sleep(60)")
    process = script("print('attached')\nwhile True: jobs.stats()")
    owner.send_signal(signal.SIGSTOP)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == -signal.SIGINT


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, -signal.SIGINT)])
def test_a_signal_lets_the_running_job_finish(jobs, script, stop, status):
    jobs.put_many(["a", "b"])
    process = script("""
        def handle(job):
            print("running")
            while not job.is_stopping:
                time.sleep(0.01)
        jobs.work(handle)
    """)
    process.send_signal(stop)
    assert (process.wait(10), counts(jobs)) == (status, (1, 0, 0, 0))


def test_the_process_ends_cleanly_beside_threads_that_are_left_behind(path, script):
    process = script("""
        import threading
        def spin():
            while True:
                try:
                    idle.get(0.001)
                except leaseq.Closed:
                    pass
        idle = engine.declare("idle")
        threading.Thread(target=spin, daemon=True).start()
        jobs.put("a")
        stop = threading.Event()
        print(jobs.work(lambda job: (stop.set(), spin()), stop=stop, grace=0))
    """)
    assert (process.wait(10), process.stderr.read()) == (0, "")
    eventually(lambda: not (path / "leaseq.sock").exists())
