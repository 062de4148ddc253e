"""leaseq for asyncio. The calls are those of `leaseq`, and none blocks the event loop.

    async with leaseq.aio.open("data") as engine:
        jobs = await engine.declare("jobs")
        await jobs.put(b"resize 42")
        lease = await jobs.get()
        await lease.ack()

Every call may be cancelled. A change then happens whole or not at all, and a `get` takes nothing.
"""

from ._engine import Engine, in_memory, open
from ._queue import Lease, Queue
from ._stream import Follower, Stream
from ._transaction import Transaction

__all__ = ["Engine", "Follower", "Lease", "Queue", "Stream", "Transaction", "in_memory", "open"]
