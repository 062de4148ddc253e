import os
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from conftest import counts

import leaseq


def test_a_message_keeps_all_that_it_was_put_with(jobs):
    put = jobs.put("é", priority=7, tenant="acme", group="g", dedupe_key="k", ttl=60, headers={"a": b"\xff", "b": "1"})
    assert (put.is_duplicate, jobs.put("other", dedupe_key="k").is_duplicate) == (False, True)
    lease = jobs.get(timeout=1.0, consumer="me", visibility=timedelta(minutes=1))
    assert (lease.id, lease.payload, lease.attempt, lease.priority) == (put.id, "é".encode(), 1, 7)
    assert (lease.tenant, lease.group, lease.dedupe_key, lease.headers) == ("acme", "g", "k", {"a": b"\xff", "b": b"1"})
    found = jobs.find(put.id)
    assert (found.state, found.consumer) == ("leased", "me") and found.until > lease.enqueued_at
    assert (lease.ack(), lease.ack(), jobs.find(put.id), jobs.get(timeout=0)) == (True, False, None, None)


def test_batches_take_any_kind_of_bytes_and_options_of_their_own(jobs):
    jobs.put_many([b"a", bytearray(b"b"), memoryview(b"c"), ("d", {"priority": 9})], priority=1)
    leases = jobs.get_many(10)
    assert [(it.payload, it.priority) for it in leases] == [(b"d", 9), (b"a", 1), (b"b", 1), (b"c", 1)]
    assert jobs.ack(leases[0].receipt, *leases[1:]) == 4


def test_a_failed_message_dies_and_is_redriven(engine):
    jobs = engine.declare("jobs", max_attempts=2)
    id = jobs.put("a").id
    assert jobs.get().release() and jobs.get().nack() and jobs.get().nack("boom")
    [dead] = jobs.dead_letters()
    assert (dead.id, dead.state, dead.attempts, dead.last_error, dead.until) == (id, "dead", 2, "boom", None)
    assert jobs.redrive(id)
    lease = jobs.get()
    assert lease.extend(90) and lease.reject("no such user") and jobs.find(id).reason == "no such user"
    assert jobs.redrive_all() == 1 and jobs.get().nack(delay=3600) and counts(jobs) == (0, 1, 0, 0)
    assert jobs.cancel(id) and jobs.purge() == 0


def test_settings_come_back_as_declare_takes_them(engine):
    jobs = engine.declare("jobs", visibility=0.3, rate_limit=(10, timedelta(seconds=1)), max_messages=1)
    assert jobs.settings()["visibility"] == timedelta(milliseconds=300)
    assert jobs.settings().keys() == leaseq.QueueSettings.__annotations__.keys()
    assert engine.declare("copy", **jobs.settings()).settings() == jobs.settings()
    jobs.put("a", deliver_at=datetime.now(UTC) + timedelta(hours=1))
    with pytest.raises(leaseq.Full):
        jobs.put("b")
    jobs.alter(max_messages=None)
    jobs.put("b")
    jobs.pause()
    assert jobs.get(0) is None and [it.state for it in jobs.peek()] == ["delayed", "ready"]
    jobs.resume()
    assert jobs.get(0) and engine.queues() == ["copy", "jobs"] and engine.drop_queue("jobs") == 2


def test_a_schedule_ticks(engine, jobs):
    jobs.schedule("often", "tick", every=1)
    jobs.schedule("nightly", "report", cron="0 3 * * *", zone="Europe/Paris", missed="skip")
    assert [(it.name, it.zone) for it in engine.schedules()] == [("nightly", "Europe/Paris"), ("often", None)]
    assert jobs.get(30).headers["leaseq-schedule"] in (b"often", b"nightly") and engine.unschedule("often")


def test_a_transaction_commits_at_the_end_of_its_block_or_not_at_all(engine, jobs):
    done, audit = engine.declare("done"), engine.declare_stream("audit")

    def handle(lease, error=None):
        with engine.transaction() as step:
            step.claim("billing", "/shop", "7")
            step.ack(lease)
            step.put(done, "invoice", priority=1)
            step.append(audit, "paid")
            if error:
                raise error

    jobs.put_many(["7", "7"])
    first, second = jobs.get_many(2)
    with pytest.raises(KeyError):
        handle(first, KeyError())
    assert counts(done) == (0, 0, 0, 0)
    handle(first)
    with pytest.raises(leaseq.AlreadyClaimed):
        handle(second)
    assert (counts(jobs)[2], counts(done)[0], audit.stats().tip) == (1, 1, 1)
    assert engine.is_claimed("billing", "/shop", "7")
    with engine.transaction() as step:
        step.put(done, "x")
        assert step.commit().enqueued[0].id == done.peek()[-1].id


def test_a_follower_resumes_from_its_committed_position(engine):
    audit = engine.declare_stream("audit", max_age=timedelta(days=1))
    first = audit.append("a", headers={"h": "1"}, dedupe_key="k")
    assert audit.append("a", dedupe_key="k") == first and audit.append_many(["b", "c"]) == audit.tip()
    [event] = audit.read(count=1)
    assert (event.seq, event.position, event.payload, event.headers) == (1, first, b"a", {"h": b"1"})
    assert audit.read(audit.position_at(event.appended_at))[0] == event and audit.read(3) == []
    audit.commit_position("indexer", first)
    assert audit.stats().lags == {"indexer": 2}
    with audit.follow(audit.position("indexer")) as follower:
        assert [next(follower).payload, follower.get().payload, follower.get(0.01)] == [b"b", b"c", None]
    assert list(follower) == [] and audit.forget_position("indexer")


@pytest.mark.parametrize("url", ["memory:", "sqlite:{}.db", "file:{}", "dir:{}"])
def test_a_url_opens_any_store(url, path):
    with leaseq.open(url.format(path)) as engine:
        jobs = engine.declare("jobs")
        jobs.put("a")
        assert jobs.work(lambda job: None, until_empty=True).succeeded == 1


def test_an_engine_in_memory_has_streams_and_a_database_says_that_it_has_none():
    assert leaseq.in_memory().declare_stream("audit").read() == []
    with pytest.raises(leaseq.Unsupported):
        leaseq.open("memory:").declare_stream("audit")


@pytest.mark.parametrize(
    ("error", "saying", "call"),
    [
        (TypeError, "expected bytes or str, not NoneType", lambda jobs: jobs.put(None)),
        (TypeError, "expected bytes or str, not int", lambda jobs: jobs.put_many(["a", 7])),
        (TypeError, "expected a list, not str", lambda jobs: jobs.put_many("abc")),
        (TypeError, "unexpected keyword argument 'prio'", lambda jobs: jobs.put("a", prio=1)),
        (TypeError, "in the argument 'delay'", lambda jobs: jobs.put("a", delay="1s")),
        (TypeError, "time zone", lambda jobs: jobs.put("a", deliver_at=datetime.now())),
        (TypeError, "a lease or a receipt", lambda jobs: jobs.ack(7)),
        (TypeError, "cannot create", lambda jobs: leaseq.Queue()),
        (UnicodeError, "surrogate", lambda jobs: jobs.put("\udc80")),
        (leaseq.Invalid, "priority of 256", lambda jobs: jobs.put("a", priority=256)),
        (leaseq.Invalid, "-1 seconds", lambda jobs: jobs.get(-1)),
        (leaseq.Invalid, "NaN", lambda jobs: jobs.get(float("nan"))),
        (leaseq.Invalid, "id", lambda jobs: jobs.find("seven")),
        (leaseq.Invalid, "either cron or every", lambda jobs: jobs.schedule("s", "a")),
        (leaseq.Invalid, "another engine", lambda jobs: leaseq.in_memory().transaction().put(jobs, "a")),
        (leaseq.TooLarge, "delay", lambda jobs: jobs.put("a", delay=float("inf"))),
        (leaseq.TooLarge, "10000", lambda jobs: jobs.put_many(iter(lambda: "a", None))),
        (leaseq.NoQueue, "typo", lambda jobs: jobs.engine.queue("typo")),
    ],
)
def test_wrong_use_raises_and_stores_nothing(jobs, error, saying, call):
    with pytest.raises(error, match=saying):
        call(jobs)
    assert counts(jobs) == (0, 0, 0, 0)


def test_a_bad_open_creates_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for location, options in [
        ("", {}),
        ("mysql://host/db", {}),
        ("data", {"durability": "fast"}),
        ("data", {"segment_bytes": 1}),
    ]:
        with pytest.raises(leaseq.Invalid):
            leaseq.open(location, **options)
    with pytest.raises(TypeError):
        leaseq.open(None)
    assert os.listdir() == []


def test_a_closed_engine_raises_and_its_payloads_stay(engine, jobs):
    jobs.put("a")
    lease, step = jobs.get(), engine.transaction()
    engine.close()
    for call in [lease.ack, jobs.get, jobs.stats, step.commit, engine.queues, lambda: jobs.work(print)]:
        with pytest.raises(leaseq.Closed):
            call()
    assert lease.payload == b"a"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    manual = Path(__file__).parents[3]
    blocks = [
        block
        for page in ["README.md", "docs/python.md"]
        for block in re.findall(r"```python\n(.*?)```", (manual / page).read_text(), re.S)
    ]
    assert len(blocks) > 3
    for index, block in enumerate(blocks):
        (tmp_path / str(index)).mkdir()
        monkeypatch.chdir(tmp_path / str(index))
        exec(block, {})
