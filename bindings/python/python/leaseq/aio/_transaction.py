"""A transaction."""

from typing import Self, Unpack

from .. import _native
from .._options import AppendOptions, Payload, PutOptions
from ._queue import Lease, Queue
from ._stream import Stream
from ._twins import Twin, run, threaded


class Transaction(Twin[_native.Transaction]):
    """As `leaseq.Transaction`. Only the commit is awaited."""

    commit = threaded(_native.Transaction.commit)

    def ack(self, lease: Lease | _native.Job) -> None:
        """Acknowledges a lease or a worker's job."""
        self.blocking.ack(lease.blocking if isinstance(lease, Lease) else lease)

    def put(self, queue: Queue, payload: Payload, **options: Unpack[PutOptions]) -> None:
        """Puts a message."""
        self.blocking.put(queue.blocking, payload, **options)

    def append(self, stream: Stream, payload: Payload, **options: Unpack[AppendOptions]) -> None:
        """Appends an event."""
        self.blocking.append(stream.blocking, payload, **options)

    def commit_position(self, stream: Stream, name: str, position: str | int) -> None:
        """Moves a named follower on."""
        self.blocking.commit_position(stream.blocking, name, position)

    def claim(self, consumer: str, source: str, id: str) -> None:
        """Claims a piece of work."""
        self.blocking.claim(consumer, source, id)

    def rollback(self) -> None:
        """Forgets everything."""
        self.blocking.rollback()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await run(self.blocking.__exit__, *exception)
