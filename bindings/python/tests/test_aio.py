import asyncio
import random

import pytest
from conftest import counts

import leaseq
import leaseq.aio


def in_loop(test):
    def run(engine):
        async def main():
            twin = leaseq.aio.Engine(engine)
            await test(twin, await twin.declare("jobs"))

        asyncio.run(main(), debug=True)

    return run


def test_it_has_every_call_of_the_blocking_classes():
    for name in ["Engine", "Queue", "Lease", "Stream", "Follower", "Transaction"]:
        calls = {call for call in dir(getattr(leaseq, name)) if not call.startswith("_")} - {"engine", "queue"}
        assert calls <= set(dir(getattr(leaseq.aio, name)))
    assert leaseq.aio.Queue.put.__doc__ == leaseq.Queue.put.__doc__


@in_loop
async def test_many_gets_wait_at_once_and_hold_up_no_other_call(engine, jobs):
    waits = [asyncio.create_task(jobs.get()) for _ in range(50)]
    assert await jobs.get(0.05) is None
    await jobs.put_many(str(number) for number in range(50))
    leases = await asyncio.gather(*waits)
    assert sorted(int(it.payload) for it in leases) == list(range(50))
    async with engine.transaction() as step:
        step.ack(leases[0])
        step.put(jobs, "next")
    assert await leases[1].ack() and await jobs.ack(*leases) == 48 and counts(jobs.blocking) == (1, 0, 0, 0)


@in_loop
async def test_a_cancelled_get_takes_nothing(engine, jobs):
    chance = random.Random(1)
    for _ in range(100):
        get = asyncio.create_task(jobs.get())
        await asyncio.sleep(0)
        jobs.blocking.put("a")
        await asyncio.sleep(chance.choice([0, 0.0001]))
        lease = await (jobs.get(10) if get.cancel() else get)
        assert lease.attempt == 1 and await lease.ack()


def test_a_close_gives_back_what_a_cancelled_get_has_leased(path):
    async def main():
        async with leaseq.aio.open(path) as engine:
            jobs = await engine.declare("jobs")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(jobs.get(), 0.02)
            await jobs.put("a")
        engine = await leaseq.aio.open(path)
        assert (await (await engine.queue("jobs")).get(0)).attempt == 1
        await engine.close()

    asyncio.run(main())


@in_loop
async def test_a_cancelled_follower_skips_no_event(engine, jobs):
    audit = await engine.declare_stream("audit")
    async with await audit.follow() as follower:
        for seq in range(1, 20):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(follower), 0.002)
            await audit.append("a")
            assert (await anext(follower)).seq == seq
    assert [event async for event in follower] == []


@in_loop
async def test_jobs_run_as_tasks_and_are_cancelled_at_the_time_limit(engine, jobs):
    await jobs.put_many(["a"] * 20 + ["hangs"])
    barrier = asyncio.Barrier(20)

    async def handle(job):
        await (asyncio.sleep(60) if job.payload == b"hangs" else barrier.wait())

    summary = await jobs.work(handle, concurrency=21, until_empty=True, time_limit=1, max_attempts=1)
    assert (summary.succeeded, [it.reason for it in await jobs.dead_letters()]) == (20, ["time limit exceeded"])


@in_loop
async def test_cancelled_work_finishes_its_jobs_or_gives_them_back(engine, jobs):
    await jobs.put_many(["quick", "hangs"])
    barrier = asyncio.Barrier(3)

    async def handle(job):
        await barrier.wait()
        await asyncio.sleep(60 if job.payload == b"hangs" else 0.05)

    work = asyncio.create_task(jobs.work(handle, concurrency=2, grace=1))
    await barrier.wait()
    work.cancel()
    with pytest.raises(asyncio.CancelledError):
        await work
    assert [(it.payload, it.state, it.attempts) for it in await jobs.peek()] == [(b"hangs", "ready", 0)]
