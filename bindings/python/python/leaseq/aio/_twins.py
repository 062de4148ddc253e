"""Making the async twin of a blocking call, with its signature and its docstring."""

import asyncio
import functools
import math
import os
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Concatenate, Generic, ParamSpec, TypeVar, cast

from .._native import seconds
from .._options import Duration

B = TypeVar("B")
P = ParamSpec("P")
R = TypeVar("R")

SLICE_SECONDS = 0.25
"""A wait is made of calls of this length, so a cancelled one soon frees its thread."""


@functools.cache
def _threads() -> ThreadPoolExecutor:
    """Each waiting `get` has a thread, so the loop's own few would soon all be taken."""
    return ThreadPoolExecutor(max_workers=10_000, thread_name_prefix="leaseq")


os.register_at_fork(after_in_child=_threads.cache_clear)


def start(call: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
    return _threads().submit(call, *args, **kwargs)


async def run(call: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    return await asyncio.wrap_future(start(call, *args, **kwargs))


def slices(timeout: Duration | None) -> Iterator[float]:
    """At least one."""
    deadline = time.monotonic() + (math.inf if timeout is None else seconds(timeout))
    while (left := deadline - time.monotonic()) > SLICE_SECONDS:
        yield SLICE_SECONDS
    yield max(left, 0)


class Twin(Generic[B]):
    """`blocking` is the same thing for threads."""

    def __init__(self, blocking: B) -> None:
        self.blocking = blocking

    def __repr__(self) -> str:
        return repr(self.blocking)


def threaded(method: Callable[Concatenate[B, P], R]) -> Callable[Concatenate[Twin[B], P], Coroutine[None, None, R]]:
    @functools.wraps(method)
    async def twin(self: Twin[B], /, *args: P.args, **kwargs: P.kwargs) -> R:
        return await run(method, self.blocking, *args, **kwargs)

    return twin


class Passed(Generic[R]):
    """An attribute that is read from the blocking twin."""

    def __set_name__(self, owner: type[object], name: str) -> None:
        self._name = name

    def __get__(self, twin: Twin[B] | None, owner: type[object]) -> R:
        return cast(R, self if twin is None else getattr(twin.blocking, self._name))
