"""Running a worker's handler in tasks."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable

from .._native import Job, Queue, Worker
from .._options import WorkOptions
from .._outcomes import report
from .._records import Summary
from .._work import POLL_SECONDS, stopping_on_sigterm


class _Jobs:
    """The tasks of one worker."""

    def __init__(self, worker: Worker, handler: Callable[[Job], Awaitable[object]]) -> None:
        self._worker, self._handler, self._loop = worker, handler, asyncio.get_running_loop()
        self._running: dict[asyncio.Task[None], Job] = {}
        self._ended = asyncio.Event()

    def fetch(self) -> None:
        """Runs on a thread until the worker has ended."""
        try:
            while (job := self._worker.next()) is not None:
                self._loop.call_soon_threadsafe(self._start, job)
            self._loop.call_soon_threadsafe(self._ended.set)
        except RuntimeError:
            # The loop has been closed.
            self._worker.stop_now()

    async def outlast(self, stop: asyncio.Event | None) -> None:
        while not self._ended.is_set():
            if stop is not None and stop.is_set():
                self._worker.stop()
            for task, job in self._running.items():
                if job.interruption in ("time limit", "shutdown") and not task.cancelling():
                    task.cancel(job.interruption)
            await asyncio.sleep(POLL_SECONDS)

    def _start(self, job: Job) -> None:
        task = self._loop.create_task(self._handle(job))
        self._running[task] = job
        task.add_done_callback(self._finish)

    async def _handle(self, job: Job) -> None:
        # A plain function has done its work by now, which a retry would repeat.
        if inspect.isawaitable(work := self._handler(job)):
            await work

    def _finish(self, task: asyncio.Task[None]) -> None:
        job = self._running.pop(task)
        if not task.cancelled():
            report(job, task.exception())
        elif job.is_stopping and job.interruption != "time limit":
            Worker.report(job, "the worker has stopped", defer=0)
        else:
            Worker.report(job, "time limit exceeded" if job.interruption == "time limit" else "cancelled")


async def work(
    queue: Queue, handler: Callable[[Job], Awaitable[object]], stop: asyncio.Event | None, options: WorkOptions
) -> Summary:
    if not callable(handler) or inspect.isasyncgenfunction(handler) or inspect.isgeneratorfunction(handler):
        raise TypeError("the handler must be an async function")
    worker = Worker(queue, **options)
    jobs = _Jobs(worker, handler)
    threading.Thread(target=jobs.fetch, name="leaseq-jobs", daemon=True).start()
    try:
        with stopping_on_sigterm(worker):
            await jobs.outlast(stop)
    except asyncio.CancelledError:
        worker.stop()
        try:
            await jobs.outlast(None)
        except asyncio.CancelledError:
            worker.stop_now()
            await jobs.outlast(None)
        raise
    return worker.wait()
