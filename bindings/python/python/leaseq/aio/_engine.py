"""Opening a store, and what concerns all of it."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import Future, wait
from typing import Self, Unpack

from .. import _native, _open
from .._options import OpenOptions, Path, QueueSettings, StreamSettings
from ._queue import Queue
from ._stream import Stream
from ._transaction import Transaction
from ._twins import Passed, Twin, run, start, threaded


class Engine(Twin[_native.Engine]):
    """An open store, from `open`. `Engine(blocking)` makes one of an engine that `leaseq.open` has opened."""

    def __init__(self, blocking: _native.Engine) -> None:
        super().__init__(blocking)
        self._releases: set[Future[None]] = set()

    is_owner = Passed[bool]()
    queues = threaded(_native.Engine.queues)
    drop_queue = threaded(_native.Engine.drop_queue)
    streams = threaded(_native.Engine.streams)
    drop_stream = threaded(_native.Engine.drop_stream)
    schedules = threaded(_native.Engine.schedules)
    unschedule = threaded(_native.Engine.unschedule)
    is_claimed = threaded(_native.Engine.is_claimed)
    prune_claims = threaded(_native.Engine.prune_claims)
    sync = threaded(_native.Engine.sync)

    async def declare(self, name: str, **settings: Unpack[QueueSettings]) -> Queue:
        """Creates a queue, or replaces all the settings of one that exists."""
        return Queue(await run(self.blocking.declare, name, **settings), self._releases)

    async def queue(self, name: str) -> Queue:
        """A queue that has been declared."""
        return Queue(await run(self.blocking.queue, name), self._releases)

    async def declare_stream(self, name: str, **settings: Unpack[StreamSettings]) -> Stream:
        """Creates a stream, or replaces its retention."""
        return Stream(await run(self.blocking.declare_stream, name, **settings))

    async def stream(self, name: str) -> Stream:
        """A stream that has been declared."""
        return Stream(await run(self.blocking.stream, name))

    def transaction(self) -> Transaction:
        """Starts a transaction. With `async with` it commits at the end, unless the block raises."""
        return Transaction(self.blocking.transaction())

    async def close(self) -> None:
        """Closes it, once what cancelled calls of `get` had leased has been given back."""
        await asyncio.shield(asyncio.wrap_future(start(self._close, set(self._releases))))

    def _close(self, releases: set[Future[None]]) -> None:
        wait(releases)
        self.blocking.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()


class Opening:
    """Await it, or use it in `async with`."""

    def __init__(self, open: Callable[[], _native.Engine]) -> None:
        self._open = open

    def __await__(self) -> Generator[object, None, Engine]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Engine:
        self._engine = Engine(await run(self._open))
        return self._engine

    async def __aexit__(self, *_exception: object) -> None:
        await self._engine.close()


def open(location: Path, **options: Unpack[OpenOptions]) -> Opening:
    """As `leaseq.open`."""
    return Opening(lambda: _open.open_with(location, options))


def in_memory() -> Opening:
    """As `leaseq.in_memory`."""
    return Opening(_native.in_memory)
