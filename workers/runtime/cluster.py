"""Running tasks on Dask, embedded in this process."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

from hopline.workers.runtime.cancellation import checkpoint as checkpoint
from hopline.workers.runtime.cancellation import is_abandoned as is_abandoned

T = TypeVar("T")


class Cluster(Protocol):
    """Runs tasks. A task is a picklable callable that passes store addresses, and can be rerun."""

    threads: int
    """How many tasks can run at once."""
    processes: int
    """Those that the threads are in. The memory budget holds for each."""
    local: bool
    """Whether tasks run in this process, and so share its memory and see its files."""

    def run(
        self, tasks: Sequence[Callable[[], T]], at_once: int, done: Callable[[], None]
    ) -> list[T]:
        """The results of `tasks`, in order. `done` is called as each one ends.

        No process runs more than `at_once` of them together.
        """

    def tidy(self, free: Callable[[], None]) -> None:
        """Call `free` in each process that runs tasks, as far as they can be reached."""

    def free_memory(self) -> list[int]:
        """The bytes that each other process that runs tasks could take."""

    def close(self) -> None: ...


class EmbeddedCluster:
    """Dask's threaded scheduler. The kernels release the GIL, so threads use every core."""

    local = True
    processes = 1

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(
        self, tasks: Sequence[Callable[[], T]], at_once: int, done: Callable[[], None]
    ) -> list[T]:
        import dask.threaded
        from dask.task_spec import Task

        ended = threading.Event()

        def perform(number: int) -> T:
            is_abandoned.set(ended.is_set)
            return tasks[number]()

        def after(*_: Any) -> None:
            done()

        # Of equal tasks, Dask starts the one with the greatest key.
        keys = [f"task-{len(tasks) - number:09}" for number in range(len(tasks))]
        graph = {key: Task(key, partial(perform, number)) for number, key in enumerate(keys)}
        callbacks = [(None, None, None, after, None)]
        # Leaving the pool waits for running tasks, so none writes after a failure is cleaned up.
        with ThreadPoolExecutor(min(at_once, self.threads), "hopline-task") as pool:
            try:
                return list(dask.threaded.get(graph, keys, pool=pool, callbacks=callbacks))
            finally:
                ended.set()

    def tidy(self, free: Callable[[], None]) -> None:
        free()

    def free_memory(self) -> list[int]:
        return []

    def close(self) -> None:
        pass
