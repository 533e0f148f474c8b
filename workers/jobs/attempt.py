"""One attempt at a job: watch its process, keep its lease, and record how it ends."""

import logging
import multiprocessing
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from hopline.errors import UnavailableError
from hopline.specs.service import WorkerSpec
from hopline.storage.jobs.job import Job, JobError, JobProgress
from hopline.storage.jobs.queue import Queue
from hopline.workers.jobs.process import GRACE, MAY_I_FINISH, MAY_I_PUBLISH, Assignment, run_job

log = logging.getLogger(__name__)

_TICK = 0.1
_RENEW_EVERY = 0.3  # also how soon progress shows, and a cancelled job stops

# Jobs are forked from a server that has done the slow imports, and has no threads or sockets.
_processes = multiprocessing.get_context("forkserver")


def warm_up() -> None:
    """Start that server now, while no lease is running. A job that needs torch loads it itself."""
    _processes.set_forkserver_preload(["hopline.workers.commands.pipeline", __name__])
    process = _processes.Process(target=int)
    process.start()
    process.join()


class Attempt:
    def __init__(
        self, assignment: Assignment, queue: Queue, spec: WorkerSpec, stopping: threading.Event
    ) -> None:
        self._assignment, self._job = assignment, assignment.job
        self._queue, self._spec, self._stopping = queue, spec, stopping
        self._progress = JobProgress()
        self._log = logging.LoggerAdapter(log, {"job": self._job.id, "attempt": self._job.attempt})

    def run(self) -> None:
        self._log.info("Started %s %s", self._job.kind, self._job.name)
        pipe, far_end = _processes.Pipe()
        process = _processes.Process(target=run_job, args=(self._assignment, far_end))
        with pipe:
            with far_end:
                process.start()
            try:
                ending = self._watch(pipe)
            except (EOFError, ConnectionError):
                process.join(GRACE)
                ending = self._failing(_death(process.exitcode))
        process.join(GRACE)
        process.kill()
        process.join()
        process.close()
        self._record(ending)

    def _watch(self, pipe: Connection) -> Callable[[], Job | None]:
        """Wait for the attempt to end, and give the write that records it."""
        renewed, asked, cut_off = time.monotonic(), None, False
        while not self._stopping.is_set():
            if pipe.poll(_TICK):
                message = pipe.recv()
                if isinstance(message, JobError):
                    return self._failing(message)
                if isinstance(message, dict):
                    return partial(self._queue.succeed, self._job, message, self._progress)
                if isinstance(message, JobProgress):
                    if message.stage != self._progress.stage:
                        self._log.info("Stage: %s", message.stage)
                    self._progress = message
                if message in (MAY_I_PUBLISH, MAY_I_FINISH):
                    asked = message
            if asked or time.monotonic() > renewed + _RENEW_EVERY:
                try:
                    lease, finishing = self._spec.lease, asked == MAY_I_FINISH
                    if not self._queue.renew(self._job, lease, self._progress, finishing):
                        return lambda: None
                except UnavailableError as error:
                    # Computing on is harmless, whoever has the job. Only publishing must wait.
                    if not cut_off:
                        self._log.warning("%s", error)
                    cut_off = True
                else:
                    if asked:
                        pipe.send(True)
                    asked, cut_off = None, False
                renewed = time.monotonic()
        return partial(self._queue.hand_back, self._job)

    def _failing(self, error: JobError) -> Callable[[], Job | None]:
        self._log.warning("%s", error.detail)
        return partial(self._queue.fail, self._job, error, self._spec.max_attempts)

    def _record(self, ending: Callable[[], Job | None]) -> None:
        while True:
            with suppress(UnavailableError):
                job = ending()
                self._log.info("The job is %s", job.state if job else "no longer this worker's")
                return
            if self._stopping.wait(0.5):
                self._log.warning("The database is away, so the job waits for its lease to end")
                return


def _death(code: int | None) -> JobError:
    if code == -signal.SIGKILL:
        detail = "The job's process was killed. If memory ran out, give a smaller --memory."
    else:
        detail = f"The job's process ended with status {code}. The worker's log may say why."
    return JobError(cause="crash", detail=detail)
