"""Plain answers."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._native import Enqueued


@dataclass(frozen=True, slots=True)
class QueueStats:
    """A queue's messages by state. `enqueued`, `delivered` and `acked` count since the owner's start."""

    ready: int
    delayed: int
    leased: int
    dead: int
    bytes: int
    discarded: int
    enqueued: int
    delivered: int
    acked: int
    oldest_ready_age: timedelta | None
    is_paused: bool
    held_back: int
    tenants: int


@dataclass(frozen=True, slots=True)
class StreamStats:
    """The sequences of a stream's oldest and newest events, and by how many each named follower lags."""

    first: int
    tip: int
    bytes: int
    live_followers: int
    lags: dict[str, int]


@dataclass(frozen=True, slots=True)
class Event:
    """An event of a stream. Its `position` is where to go on from."""

    seq: int
    position: str
    payload: bytes
    headers: dict[str, bytes]
    appended_at: datetime


@dataclass(frozen=True, slots=True)
class Committed:
    """The answers to a transaction's puts, and the positions of its events, in their order."""

    enqueued: list[Enqueued]
    appended: list[str]


@dataclass(frozen=True, slots=True)
class Schedule:
    """A schedule, with its next tick, and why its last one stored nothing."""

    name: str
    queue: str
    payload: bytes
    cron: str | None
    every: timedelta | None
    zone: str | None
    next_at: datetime | None
    error: str | None


@dataclass(frozen=True, slots=True)
class Summary:
    """What became of a worker's jobs."""

    succeeded: int
    retried: int
    dead_lettered: int
    released: int
    lost: int
