"""The claim loop. It loads neither Dask nor torch, so it can be a thread of the API's process."""

import logging
import signal
import threading
from dataclasses import dataclass, field
from pathlib import Path

from hopline.errors import InputError, UnavailableError
from hopline.specs.compute import ComputeSpec
from hopline.specs.service import WorkerSpec
from hopline.storage.jobs.job import Job
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store
from hopline.workers.jobs.attempt import Attempt, warm_up
from hopline.workers.jobs.inputs import source_databases
from hopline.workers.jobs.process import Assignment

log = logging.getLogger(__name__)

_IDLE = 0.2
_AFTER_TROUBLE = 1.0


@dataclass(frozen=True)
class Worker:
    """Runs one job at a time until `stopping` is set, and then hands back the one that it has."""

    store: Store
    queue: Queue
    spec: WorkerSpec
    compute: ComputeSpec
    stopping: threading.Event = field(default_factory=threading.Event)

    def run(self) -> None:
        log.info("Waiting for jobs")
        warm = False
        while not self.stopping.is_set():
            try:
                if not warm:
                    warm_up()
                    warm = True
                elif job := self.queue.claim(self.spec.lease, self.spec.max_attempts):
                    Attempt(self._assign(job), self.queue, self.spec, self.stopping).run()
                else:
                    self.stopping.wait(_IDLE)
            except Exception as error:
                # Nobody is watching, so go on. A job that was taken comes back with its lease.
                if not self.stopping.is_set():
                    log.warning("%s", error, exc_info=not isinstance(error, UnavailableError))
                self.stopping.wait(_AFTER_TROUBLE)

    def _assign(self, job: Job) -> Assignment:
        if self.spec.data_root:
            reach = job.reach.model_copy(update={"data_root": real_folder(self.spec.data_root)})
            job = job.model_copy(update={"reach": reach})
        logins = source_databases(self.spec.source_database)
        return Assignment(job, self.store.files.url(""), self.compute, logins)


def real_folder(data_root: str | None) -> str | None:
    if not data_root:
        return None
    path = Path(data_root).expanduser().resolve()
    if not path.is_dir():
        raise InputError(f"The data root {data_root} is not a folder.")
    return str(path)


def stop_on_signals(stopping: threading.Event) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        # A handler that took the event's lock itself could find its own thread holding it.
        signal.signal(number, lambda *_: threading.Thread(target=stopping.set).start())
