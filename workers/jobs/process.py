"""Inside a job's process. It talks to its worker down a pipe, and ends when that closes."""

import errno
import logging
import os
import signal
import threading
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json, to_json

from hopline._secrets import redact
from hopline.errors import DamagedStoreError, HoplineError, InputError
from hopline.specs.base import describe_fault
from hopline.specs.compute import ComputeSpec
from hopline.specs.request import BaseRequest
from hopline.specs.requests import Request
from hopline.storage.jobs.job import Job, JobError, JobProgress
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.history import History
from hopline.storage.models.model import Model
from hopline.storage.store import Store, open_files
from hopline.workers.jobs.inputs import InputSandbox
from hopline.workers.jobs.logs import log_as_json
from hopline.workers.jobs.wording import Wording
from hopline.workers.runtime.disk import NoRoomError
from hopline.workers.runtime.progress import Progress
from hopline.workers.tables.databases.addresses import Database

log = logging.getLogger(__name__)

GRACE = 2.0
"""The seconds that a process which is told to stop has for removing its drafts."""
MAY_I_PUBLISH = "may I publish?"
MAY_I_FINISH = "may I publish the result?"
"""Once this is granted, the job can no longer be cancelled."""
_REPORT_EVERY = 0.1


@dataclass(frozen=True)
class Assignment:
    job: Job
    store: str
    compute: ComputeSpec
    logins: tuple[Database, ...] = ()


def run_job(assignment: Assignment, pipe: Connection) -> None:
    """Send the worker JobProgress and its questions, and last the result or a JobError."""
    job = assignment.job
    log_as_json(job=job.id, attempt=job.attempt)
    worker = _WorkerPipe(pipe)
    outcome: dict[str, Any] | JobError
    try:
        try:
            outcome = from_json(to_json(_execute(assignment, worker), inf_nan_mode="null"))
        except Exception as error:
            outcome = _reworded(_explain(error), assignment)
        worker.send(worker.progress)
        worker.send(outcome)
    finally:
        os._exit(0)  # no thread of a library may keep the process alive


def _execute(assignment: Assignment, worker: "_WorkerPipe") -> dict[str, Any]:
    from hopline.workers.commands.pipeline import execute
    from hopline.workers.runtime.context import open_context
    from hopline.workers.tables.sources import readable

    job, store = assignment.job, _FencedStore(assignment, worker)
    try:
        request: BaseRequest = TypeAdapter(Request).validate_python(job.request)
    except ValidationError as error:
        raise InputError(" ".join(map(describe_fault, error.errors()))) from None
    sandbox = InputSandbox(job.reach, store.files, assignment.logins)
    readable.set(sandbox.check)
    request = sandbox.resolve(request)
    with open_context(store, assignment.compute, worker, job=job.id) as context:
        return execute(request, context)


def _explain(error: Exception) -> JobError:
    detail = redact(str(error)).encode(errors="backslashreplace").decode()
    if isinstance(error, NoRoomError):
        return JobError(cause="disk_full", detail=detail)
    if isinstance(error, InputError):
        return JobError(cause="input", detail=detail)
    if isinstance(error, DamagedStoreError):
        return JobError(cause="damage", detail=detail)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        remedy = "Free some room, as with hopline gc, and submit the job again."
        return JobError(cause="disk_full", detail=f"The disk is full ({detail}). {remedy}")
    if isinstance(error, HoplineError):
        return JobError(cause="unavailable", detail=detail)
    log.error("The job raised an unexpected error", exc_info=error)
    return JobError(cause="crash", detail=f"{type(error).__name__}: {detail}")


def _reworded(error: JobError, assignment: Assignment) -> JobError:
    sandbox = InputSandbox(assignment.job.reach, open_files(assignment.store))
    found = Wording(assignment.job.request, sandbox).reword(error.detail)
    return JobError(cause=error.cause, detail=found.detail, fields=found.fields)


class _WorkerPipe(Progress):
    """The job's end of the pipe."""

    def __init__(self, pipe: Connection) -> None:
        self.progress = JobProgress()
        self._pipe = pipe
        self._lock = threading.RLock()
        self._reported = 0.0
        self._permits = threading.Semaphore(0)
        # A terminal or a service manager signals the whole group, but the worker decides.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.signal(signal.SIGUSR1, signal.default_int_handler)
        threading.Thread(target=self._listen, name="hopline-pipe", daemon=True).start()

    def start(self, stage: str, steps: int) -> None:
        with self._lock:
            last = self.progress
            finished = last.finished
            if last.stage not in (None, stage, *finished):
                finished = [*finished, str(last.stage)]
            self.progress = JobProgress(stage=stage, total=steps, finished=finished)
            self.send(self.progress)

    def advance(self, steps: int = 1) -> None:
        with self._lock:
            self.progress = self.progress.model_copy(update={"done": self.progress.done + steps})
            if time.monotonic() > self._reported + _REPORT_EVERY:
                self.send(self.progress)

    def send(self, message: object) -> None:
        with self._lock:
            self._reported = time.monotonic()
            try:
                self._pipe.send(message)
            except OSError:
                raise KeyboardInterrupt from None

    def await_permit(self, question: str) -> None:
        self.send(question)
        self._permits.acquire()

    def _listen(self) -> None:
        try:
            while self._pipe.recv():
                self._permits.release()
        except (EOFError, OSError):
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            time.sleep(GRACE)
            os._exit(0)


class _FencedStore(Store):
    """Publishes only once the queue has confirmed that this attempt still counts."""

    def __init__(self, assignment: Assignment, worker: _WorkerPipe) -> None:
        super().__init__(assignment.store)
        self._worker = worker
        # The graph of a run is a step on its way, but that of an ingest is its result.
        makes_no_model = assignment.job.kind in ("ingest", "compare")
        self._question = MAY_I_FINISH if makes_no_model else MAY_I_PUBLISH

    def publish_model(self, manifest: ModelManifest, onto: History | None = None) -> Model:
        self._question = MAY_I_FINISH
        return super().publish_model(manifest, onto)

    def before_publishing(self) -> None:
        self._worker.await_permit(self._question)
        super().before_publishing()
