"""From what a handler has done to what becomes of its message."""

import logging
import traceback

from ._native import Job, Worker, seconds
from ._options import Duration

_log = logging.getLogger("leaseq")


class Reject(Exception):
    """Raised by a handler, it makes the message a dead letter at once. Its text is the reason."""


class _Later(Exception):
    def __init__(self, reason: str = "", *, after: Duration = 0) -> None:
        super().__init__(reason)
        self.after = seconds(after)


class Retry(_Later):
    """Raised by a handler, it fails the attempt, and has the next one wait for `after` in place of the backoff."""


class Defer(_Later):
    """Raised by a handler, it gives the message back for `after`, with the attempt unspent."""


def report(job: Job, error: BaseException | None) -> None:
    match error:
        case None:
            Worker.report(job)
        case Reject():
            Worker.report(job, _text(str(error)), is_final=True)
        case Retry():
            Worker.report(job, _text(str(error)), retry=error.after)
        case Defer():
            Worker.report(job, _text(str(error)), defer=error.after)
        case _:
            _log.warning("attempt %d of message %s in %r failed", job.attempt, job.id, job.queue.name, exc_info=error)
            Worker.report(job, _text("".join(traceback.format_exception_only(error)).strip()))


def _text(reason: str) -> str:
    """The name of a file may hold lone surrogates."""
    return reason.encode(errors="backslashreplace").decode()
