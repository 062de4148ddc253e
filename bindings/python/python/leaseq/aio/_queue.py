"""A queue and its leases."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from datetime import datetime
from typing import Unpack, overload

from .. import _native
from .._errors import Error
from .._options import Duration, GetOptions, WorkOptions
from .._records import Summary
from ._twins import Passed, Twin, run, slices, start, threaded
from ._work import work


class Lease(Twin[_native.Lease]):
    """As `leaseq.Lease`."""

    id = Passed[str]()
    payload = Passed[bytes]()
    priority = Passed[int]()
    enqueued_at = Passed[datetime]()
    group = Passed[str | None]()
    tenant = Passed[str | None]()
    dedupe_key = Passed[str | None]()
    headers = Passed[dict[str, bytes]]()
    receipt = Passed[str]()
    attempt = Passed[int]()
    ack = threaded(_native.Lease.ack)
    nack = threaded(_native.Lease.nack)
    reject = threaded(_native.Lease.reject)
    release = threaded(_native.Lease.release)
    extend = threaded(_native.Lease.extend)


class Queue(Twin[_native.Queue]):
    """As `leaseq.Queue`."""

    def __init__(self, blocking: _native.Queue, releases: set[Future[None]]) -> None:
        super().__init__(blocking)
        self._releases = releases

    name = Passed[str]()
    put = threaded(_native.Queue.put)
    put_many = threaded(_native.Queue.put_many)
    schedule = threaded(_native.Queue.schedule)
    stats = threaded(_native.Queue.stats)
    settings = threaded(_native.Queue.settings)
    alter = threaded(_native.Queue.alter)
    peek = threaded(_native.Queue.peek)
    dead_letters = threaded(_native.Queue.dead_letters)
    find = threaded(_native.Queue.find)
    cancel = threaded(_native.Queue.cancel)
    redrive = threaded(_native.Queue.redrive)
    redrive_all = threaded(_native.Queue.redrive_all)
    purge = threaded(_native.Queue.purge)
    pause = threaded(_native.Queue.pause)
    resume = threaded(_native.Queue.resume)

    @overload
    async def get(self, timeout: None = None, **options: Unpack[GetOptions]) -> Lease: ...
    @overload
    async def get(self, timeout: Duration, **options: Unpack[GetOptions]) -> Lease | None: ...
    async def get(self, timeout: Duration | None = None, **options: Unpack[GetOptions]) -> Lease | None:
        """Leases the next message. It waits for ever, or answers None after `timeout`."""
        return next(iter(await self.get_many(1, timeout, **options)), None)

    async def get_many(self, count: int, timeout: Duration | None = None, **options: Unpack[GetOptions]) -> list[Lease]:
        """Leases up to `count` messages. If it is cancelled, they go back with their attempts unspent."""
        for wait in slices(timeout):
            receive = start(self.blocking.get_many, count, wait, **options)
            try:
                if leases := await asyncio.wrap_future(receive):
                    return [Lease(lease) for lease in leases]
            except asyncio.CancelledError:
                release = start(_release, receive)
                self._releases.add(release)
                release.add_done_callback(self._releases.discard)
                raise
        return []

    async def ack(self, *leases: Lease | str) -> int:
        """Acknowledges leases or receipts in one step, and returns how many were still held."""
        return await run(self.blocking.ack, *(it.blocking if isinstance(it, Lease) else it for it in leases))

    async def work(
        self,
        handler: Callable[[_native.Job], Awaitable[object]],
        *,
        stop: asyncio.Event | None = None,
        **options: Unpack[WorkOptions],
    ) -> Summary:
        """As `leaseq.Queue.work`, with each job in a task of its own.

        A job's task is cancelled at the time limit, and when a stop's grace period ends. Cancelling this call stops
        the worker as `stop` does, and cancelling it again ends the grace period.
        """
        return await work(self.blocking, handler, stop, options)


def _release(receive: Future[list[_native.Lease]]) -> None:
    # A lease that cannot be released lapses.
    with suppress(Error, CancelledError):
        for lease in receive.result():
            lease.release()
