"""A stream and its followers."""

import asyncio
from concurrent.futures import Future
from typing import Self, overload

from .. import _native
from .._errors import Closed
from .._options import Duration
from .._records import Event
from ._twins import Passed, Twin, run, slices, start, threaded


class Follower(Twin[_native.Follower]):
    """As `leaseq.Follower`, for `async for`. A cancelled call skips no event."""

    _pending: Future[Event | None] | None = None
    _is_closed = False

    @overload
    async def get(self, timeout: None = None) -> Event: ...
    @overload
    async def get(self, timeout: Duration) -> Event | None: ...
    async def get(self, timeout: Duration | None = None) -> Event | None:
        """The next event. It waits for ever, or answers None after `timeout`."""
        if self._pending is not None and (event := await self._finish(self._pending)):
            return event
        for wait in slices(timeout):
            self._pending = start(self._get_within, wait)
            if event := await self._finish(self._pending):
                return event
        return None

    def _get_within(self, wait: float) -> Event | None:
        return self.blocking.get(wait)

    async def _finish(self, pending: Future[Event | None]) -> Event | None:
        """If this is cancelled, `_pending` stays for the next call."""
        done = asyncio.wrap_future(pending)
        # `pending.result` raises its error. Unless it is read here too, asyncio reports it as forgotten.
        done.add_done_callback(asyncio.Future.exception)
        await asyncio.wait([done])
        if self._pending is not pending:
            # Another task has had this answer.
            return None
        self._pending = None
        return pending.result()

    def close(self) -> None:
        """Ends it."""
        self._is_closed = True
        self.blocking.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        try:
            return await self.get()
        except Closed:
            if self._is_closed:
                raise StopAsyncIteration from None
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_exception: object) -> None:
        self.close()


class Stream(Twin[_native.Stream]):
    """As `leaseq.Stream`."""

    name = Passed[str]()
    append = threaded(_native.Stream.append)
    append_many = threaded(_native.Stream.append_many)
    read = threaded(_native.Stream.read)
    tip = threaded(_native.Stream.tip)
    position_at = threaded(_native.Stream.position_at)
    commit_position = threaded(_native.Stream.commit_position)
    position = threaded(_native.Stream.position)
    forget_position = threaded(_native.Stream.forget_position)
    stats = threaded(_native.Stream.stats)

    async def follow(self, after: str | int | None = None) -> Follower:
        """Follows the stream from a position, or from the oldest event."""
        return Follower(await run(self.blocking.follow, after))
