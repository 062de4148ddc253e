"""The keyword arguments of the calls. None, or leaving one out, gives its default."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from os import PathLike
from typing import Literal, TypeAlias, TypedDict

Payload: TypeAlias = bytes | bytearray | memoryview | str
Duration: TypeAlias = timedelta | float
"""A number is seconds."""
Path: TypeAlias = str | PathLike[str]


class OpenOptions(TypedDict, total=False):
    """The first four are for a directory, and the rest for the URL of a leaseq server.

    With `durability="disk"`, the default, a call that has returned survives power loss. With "process" it survives a
    crash of any process, and power loss may take the last second.
    """

    durability: Literal["disk", "process"] | None
    max_disk_bytes: int | None
    segment_bytes: int | None
    max_payload_bytes: int | None
    user: str | None
    password: str | bytes | None
    tls_ca: Path | None
    tls_identity: tuple[Path, Path] | None


class QueueSettings(TypedDict, total=False):
    """Here None means no limit. The defaults are 8 attempts and a visibility of 30 s. A rate is a count and a period."""

    description: str
    owner: str
    max_attempts: int | None
    visibility: Duration
    dedupe_window: Duration
    ttl: Duration | None
    max_messages: int | None
    max_bytes: int | None
    discard_expired: bool
    discard_dead_after: Duration | None
    discard_oldest_when_full: bool
    max_leased: int | None
    max_leased_per_tenant: int | None
    rate_limit: tuple[int, Duration] | None
    rate_limit_per_tenant: tuple[int, Duration] | None
    dead_letter_to: str | None


class StreamSettings(TypedDict, total=False):
    """By default a stream keeps every event, and a dedupe key for 2 minutes."""

    max_bytes: int | None
    max_age: Duration | None
    dedupe_window: Duration | None


class AppendOptions(TypedDict, total=False):
    """Nothing is stored while the `dedupe_key` is known."""

    dedupe_key: str | None
    headers: Mapping[str, Payload] | None


class PutOptions(AppendOptions, total=False):
    """A `priority` is 0 to 255, highest first. `deliver_at` needs a time zone.

    With `replace`, the message takes the place of the one that has its `dedupe_key`, and `max_delay` bounds how long
    a run of such messages can put the delivery off.
    """

    priority: int | None
    delay: Duration | None
    deliver_at: datetime | None
    ttl: Duration | None
    group: str | None
    tenant: str | None
    replace: bool | None
    max_delay: Duration | None


class GetOptions(TypedDict, total=False):
    """How long the lease lasts, and who has it."""

    visibility: Duration | None
    consumer: str | None


class WorkOptions(GetOptions, total=False):
    """`until_empty` ends the work once no message is ready, delayed or leased.

    `backoff` is the wait before a retry, or the first and the longest of waits that double: by default 1 s and 5
    minutes. A job's lease is kept up for `time_limit`, an hour. A stop waits `grace`, 30 s, for running jobs.
    """

    concurrency: int | None
    until_empty: bool | None
    backoff: Duration | tuple[Duration, Duration] | None
    max_attempts: int | None
    time_limit: Duration | None
    grace: Duration | None
