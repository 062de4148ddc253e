"""Running a worker's handler on threads."""

import inspect
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Unpack

from ._errors import Error
from ._native import Job, Queue, Worker
from ._options import WorkOptions
from ._outcomes import report
from ._records import Summary

POLL_SECONDS = 0.05
_NOT_RUN = "calling this handler does not run its body; give an async one to leaseq.aio"


def work(queue: Queue, handler: Callable[[Job], object], stop: threading.Event | None, **options: Unpack[WorkOptions]) -> Summary:
    """See `Queue.work`."""
    if not callable(handler):
        raise TypeError(f"the handler must be callable, not {type(handler).__name__}")
    if inspect.iscoroutinefunction(handler) or inspect.isgeneratorfunction(handler):
        raise TypeError(_NOT_RUN)
    worker = Worker(queue, **options)
    try:
        with stopping_on_sigterm(worker):
            for _ in range(options.get("concurrency") or 1):
                # A handler that outlasts the grace period must not keep the process from ending.
                threading.Thread(target=_serve, args=(worker, handler), name="leaseq-handler", daemon=True).start()
                worker.wait(0)
            while (summary := worker.wait(POLL_SECONDS)) is None:
                if stop is not None and stop.is_set():
                    worker.stop()
            return summary
    except Error:
        raise
    except BaseException:
        _shut_down(worker)
        raise


@contextmanager
def stopping_on_sigterm(worker: Worker) -> Iterator[None]:
    """Leaves the signal alone if the program handles it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, _Stopper(worker))
    try:
        yield
    finally:
        _restore_sigterm()


class _Stopper:
    """A second SIGTERM cuts the grace period short."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._next = worker, worker.stop

    def __call__(self, *_signal: object) -> None:
        self._next()
        self._next = self._worker.stop_now


def _restore_sigterm() -> None:
    if isinstance(signal.getsignal(signal.SIGTERM), _Stopper):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


# A handler's child has no worker to stop, and `terminate` must end it.
os.register_at_fork(after_in_child=_restore_sigterm)


def _shut_down(worker: Worker) -> None:
    """A second Ctrl-C cuts the grace period short."""
    worker.stop()
    try:
        worker.wait()
    except KeyboardInterrupt:
        worker.stop_now()
        worker.wait()


def _serve(worker: Worker, handler: Callable[[Job], object]) -> None:
    while (job := worker.next()) is not None:
        try:
            result = handler(job)
            if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
                raise TypeError(_NOT_RUN)
        except BaseException as error:
            report(job, error)
        else:
            report(job, None)
