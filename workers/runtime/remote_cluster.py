"""Running tasks on a Dask cluster whose workers and scheduler may die at any moment."""

import logging
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from distributed import Client, Worker, get_worker
from distributed.comm.addressing import get_address_host_port

from hopline._version import __version__
from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.storage.backends.files import Files
from hopline.storage.store import Store
from hopline.workers.runtime.cluster import checkpoint, is_abandoned
from hopline.workers.runtime.heap import free_memory, release_memory

T = TypeVar("T")
log = logging.getLogger(__name__)

PATIENCE = 60
"""The seconds to wait for a scheduler that has a worker."""
_MAX_LOSSES = 10
_passed: set[str] = set()


@dataclass(frozen=True)
class WorkerProbe:
    """Checks a worker, which with another store or other code would seem to find damage.

    It travels with every task, so a worker that joins in the middle of a job is checked too.
    """

    version: str
    files: Files
    key: str
    """A file that the job has just written."""

    def check(self, dask_worker: Worker) -> None:
        """Call this in the worker. `Client.run` passes that to a parameter of this name."""
        if self.key in _passed:
            return
        if self.version != __version__:
            raise HoplineError(
                f"The Dask worker {dask_worker.address} has Hopline {__version__}, and this is "
                f"{self.version}. Install the same version everywhere."
            )
        if not self.files.exists(self.key):
            raise InputError(
                f"The Dask worker {dask_worker.address} can't see the store at "
                f"{self.files.url('')}. Mount it at the same path on every worker, or use --store "
                "s3://BUCKET/PREFIX."
            )
        _passed.add(self.key)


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
        self._probe: WorkerProbe | None = None
        self._closing = ExitStack()
        self._threads: list[int] = []  # of each worker
        self.threads = self.processes = 0
        self._connect()

    def run(
        self, tasks: Sequence[Callable[[], T]], at_once: int, done: Callable[[], None]
    ) -> list[T]:
        probe = self._probe = self._probe or self._check_workers()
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
                    future = self._client.submit(_Task(tasks[number], key, gate, probe), key=key)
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

    def free_memory(self) -> list[int]:
        return [free for free in self._on_every_worker(free_memory) if isinstance(free, int)]

    def close(self) -> None:
        self._disconnect()
        self._closing.close()

    def _disconnect(self) -> None:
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
            self._disconnect()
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
                self._disconnect()
                raise UnavailableError(f"Can't use the Dask scheduler at {self._address}: {cause}.")
            log.warning("Waiting for the Dask scheduler at %s: %s", self._address, cause)
            time.sleep(1)

    def _check_workers(self) -> WorkerProbe:
        """Check those that there are now, before any work begins."""
        key = f"{self._closing.enter_context(self._store.scratch())}/probe"
        self._store.files.create(key)
        probe = WorkerProbe(__version__, self._store.files, key)
        for error in self._on_every_worker(probe.check):
            if isinstance(error, HoplineError):
                raise error
        return probe

    def _on_every_worker(self, function: Callable[..., Any]) -> list[Any]:
        """What each one gives or raises. One that can't be reached is checked by its first task."""
        with suppress(Exception):
            return [*self._client.run(function, on_error="return", callback_timeout=10).values()]
        return []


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

    def __init__(self, work: Callable[[], Any], key: str, gate: _Gate, probe: WorkerProbe) -> None:
        self._work, self._key, self._gate, self._probe = work, key, gate, probe

    def __call__(self) -> tuple[Any, Exception | None]:
        state = get_worker().state.tasks.get(self._key)
        token = is_abandoned.set(lambda: state is None or state.state == "cancelled")
        try:
            self._probe.check(get_worker())
            with self._gate.passing():
                return self._work(), None
        except Exception as error:
            if not isinstance(error, HoplineError | OSError) and not is_abandoned.get()():
                log.exception("A task failed")
            return None, error
        finally:
            is_abandoned.reset(token)
            release_memory()
