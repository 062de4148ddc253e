"""Durable queues and streams in a directory that any number of processes open, with no server.

    with leaseq.open("data") as engine:
        jobs = engine.declare("jobs", max_attempts=5)
        jobs.put(b"resize 42")
        lease = jobs.get(timeout=1.0)
        lease.ack()

`leaseq.aio` has the same calls for asyncio.
"""

from ._errors import (
    AlreadyClaimed,
    Closed,
    Damaged,
    Denied,
    Error,
    Full,
    Invalid,
    Io,
    Locked,
    NewerFormat,
    NoQueue,
    NoStream,
    OutcomeUnknown,
    StalePosition,
    StaleReceipt,
    TooLarge,
    Trimmed,
    Unavailable,
    Unsupported,
)
from ._native import Engine, Enqueued, Follower, Job, Lease, Message, Peeked, Queue, Stream, Transaction, __version__, in_memory
from ._open import open
from ._options import (
    AppendOptions,
    Duration,
    GetOptions,
    OpenOptions,
    Payload,
    PutOptions,
    QueueSettings,
    StreamSettings,
    WorkOptions,
)
from ._outcomes import Defer, Reject, Retry
from ._records import Committed, Event, QueueStats, Schedule, StreamStats, Summary

__all__ = [
    "AlreadyClaimed",
    "AppendOptions",
    "Closed",
    "Committed",
    "Damaged",
    "Defer",
    "Denied",
    "Duration",
    "Engine",
    "Enqueued",
    "Error",
    "Event",
    "Follower",
    "Full",
    "GetOptions",
    "Invalid",
    "Io",
    "Job",
    "Lease",
    "Locked",
    "Message",
    "NewerFormat",
    "NoQueue",
    "NoStream",
    "OpenOptions",
    "OutcomeUnknown",
    "Payload",
    "Peeked",
    "PutOptions",
    "Queue",
    "QueueSettings",
    "QueueStats",
    "Reject",
    "Retry",
    "Schedule",
    "StalePosition",
    "StaleReceipt",
    "Stream",
    "StreamSettings",
    "StreamStats",
    "Summary",
    "TooLarge",
    "Transaction",
    "Trimmed",
    "Unavailable",
    "Unsupported",
    "WorkOptions",
    "__version__",
    "in_memory",
    "open",
]
