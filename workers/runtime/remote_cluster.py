"""Running tasks on a Dask cluster whose workers and scheduler may die at any moment."""

import logging
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from distributed import Client, get_worker
from distributed.comm.addressing import get_address_host_port

import hopline
from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.storage.files import Files
from hopline.storage.store import Store
from hopline.workers.runtime.cluster import checkpoint, is_abandoned
from hopline.workers.runtime.memory import release_memory

T = TypeVar("T")
log = logging.getLogger(__name__)

PATIENCE = 60
"""The seconds to wait for a scheduler that has a worker."""
_MAX_LOSSES = 10


class RemoteCluster:
    """See `Cluster`. TLS comes from Dask's own settings.

    The scheduler is given only the tasks that can start, and results are fetched as they come, so
    a dead scheduler costs no more than the tasks that were running.
    """

    local = False

    def __init__(self, address: str, store: Store) -> None:
        try:
            get_address_host_port(address)
        except (ValueError, NotImplementedError):
            raise InputError(
                "The scheduler must be an address such as tcp://10.0.0.2:8786 or tls://HOST:PORT."
            ) from None
        self._address = address
        self._store = store
        self._client: Any = None
        self._checked = False
        self._threads: list[int] = []  # of each worker
        self.threads = self.processes = 0
        self._connect()

    def run(
        self, tasks: Sequence[Callable[[], T]], at_once: int, done: Callable[[], None]
    ) -> list[T]:
        if not self._checked:
            self._check_workers()
        results: dict[int, T] = {}
        waiting, losses = deque(range(len(tasks))), Counter[int]()
        running: dict[Any, int] = {}
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        gate = _Gate(at_once)
        try:
            while len(results) < len(tasks):
                places = sum(min(threads, at_once) for threads in self._threads)
                while waiting and len(running) < places and self._client.status == "running":
                    number, key = waiting.popleft(), f"hopline-{uuid.uuid4().hex}"
                    future = self._client.submit(_Task(tasks[number], key, gate), key=key)
                    future.add_done_callback(ended.put)
                    running[future] = number
                try:
                    future = ended.get(timeout=1)
                except queue.Empty:
                    if not self._is_working():
                        waiting.extendleft(running.values())
                        running.clear()
                        self._connect()
                    continue
                if future not in running:
                    continue
                number = running.pop(future)
                try:
                    value, error = future.result(timeout=PATIENCE)
                except Exception as loss:  # never the task's own, which comes back as a value
                    losses[number] += 1
                    if losses[number] >= _MAX_LOSSES:
                        raise UnavailableError(f"The cluster keeps losing a task: {loss}") from None
                    waiting.appendleft(number)
                    continue
                if error:
                    raise error
                results[number] = value
                done()
        finally:
            for future in running:
                future.release()
        return [results[number] for number in range(len(tasks))]

    def tidy(self, free: Callable[[], None]) -> None:
        with suppress(Exception):
            self._client.run(free, on_error="ignore", callback_timeout=1)

    def close(self) -> None:
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=1)

    def _is_working(self) -> bool:
        """Whether the scheduler answers and has a worker. Counts their threads."""
        with suppress(Exception):
            if self._client.status == "running":
                counts = self._client.sync(self._client.scheduler.ncores, callback_timeout=10)
                self._threads = [*counts.values()] or self._threads
                self.threads, self.processes = sum(self._threads), len(self._threads)
                return bool(counts)
        return False

    def _connect(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            cause = "it has no worker"
            self.close()
            try:
                self._client = Client(self._address, timeout=5, set_as_default=False)
            except (TypeError, ValueError, RuntimeError) as error:
                raise InputError(
                    f"Can't use the Dask scheduler at {self._address}: {error}"
                ) from None
            except OSError as error:
                cause = str(error.__cause__ or error)
            else:
                if self._is_working():
                    return
            if time.monotonic() > deadline:
                self.close()
                raise UnavailableError(f"Can't use the Dask scheduler at {self._address}: {cause}.")
            log.warning("Waiting for the Dask scheduler at %s: %s", self._address, cause)
            time.sleep(1)

    def _check_workers(self) -> None:
        """A worker that saw another store, or ran other code, would seem to find damage."""
        self._checked = True
        with self._store.scratch() as scratch:
            probe = _Probe(self._store.files, f"{scratch}/probe")
            self._store.files.create(probe.key)
            for version, shared in self.run([probe], 1, lambda: None):
                if version != hopline.__version__:
                    raise HoplineError(
                        f"A Dask worker has Hopline {version}, and this is {hopline.__version__}. "
                        "Install the same version everywhere."
                    )
                if not shared:
                    raise InputError(
                        f"A Dask worker can't see the store at {self._store.files.url('')}. Mount "
                        "it at the same path on every worker, or use --store s3://BUCKET/PREFIX."
                    )


class _Probe:
    def __init__(self, files: Files, key: str) -> None:
        self.files, self.key = files, key

    def __call__(self) -> tuple[str, bool]:
        return hopline.__version__, self.files.exists(self.key)


class _Gate:
    """Lets so many of a stage's tasks run in one worker, however many threads Dask has there."""

    _open: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
    _lock = threading.Lock()

    def __init__(self, at_once: int) -> None:
        self._stage, self._at_once = uuid.uuid4().hex, at_once

    @contextmanager
    def passing(self) -> Iterator[None]:
        with self._lock:
            places = self._open.setdefault(self._stage, threading.Semaphore(self._at_once))
        with places:
            checkpoint()
            yield


class _Task:
    """Opaque to Dask, which would otherwise search a task's arguments for keys and futures."""

    def __init__(self, work: Callable[[], Any], key: str, gate: _Gate) -> None:
        self._work, self._key, self._gate = work, key, gate

    def __call__(self) -> tuple[Any, Exception | None]:
        state = get_worker().state.tasks.get(self._key)
        token = is_abandoned.set(lambda: state is None or state.state == "cancelled")
        try:
            with self._gate.passing():
                return self._work(), None
        except Exception as error:
            if not isinstance(error, HoplineError | OSError) and not is_abandoned.get()():
                log.exception("A task failed")
            return None, error
        finally:
            is_abandoned.reset(token)
            release_memory()
