"""`serve --processes N`: starting the processes that answer, and keeping them running."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, MutableSequence
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from tempfile import TemporaryDirectory
from typing import Any, cast

from hopline.service.notices import Notices

log = logging.getLogger(__name__)

_WATCH_EVERY = 0.5
# This process has threads, so it can't be forked.
_processes = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class Siblings:
    """What the processes of one server share, besides the socket."""

    notices: Notices
    metrics_folder: str
    pids: MutableSequence[int]


def supervise(count: int, answer: Callable[[Siblings], None], stopping: threading.Event) -> None:
    """Keep `count` processes in `answer` until `stopping` is set, and then wait for them to end."""
    with TemporaryDirectory(prefix="hopline-metrics-") as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder  # read as a process imports the library
        pids: Any = multiprocessing.RawArray("q", count)
        siblings = Siblings(Notices(shared=True), folder, pids)

        def start(number: int) -> BaseProcess:
            process = _processes.Process(target=answer, args=(siblings,))
            process.start()
            pids[number] = process.pid
            return process

        running = [start(number) for number in range(count)]
        try:
            while not stopping.wait(_WATCH_EVERY):
                for number, process in enumerate(running):
                    if not process.is_alive() and not stopping.is_set():
                        log.error("A process ended with %s. Starting another", process.exitcode)
                        running[number] = start(number)
        finally:
            for process in running:
                process.terminate()
            for process in running:
                process.join()


def stop_with_parent(stopping: threading.Event) -> None:
    """Or else a process whose parent was killed would keep the port."""

    def wait() -> None:
        cast(BaseProcess, multiprocessing.parent_process()).join()
        stopping.set()

    threading.Thread(target=wait, name="hopline-parent", daemon=True).start()
