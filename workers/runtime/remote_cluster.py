"""Running tasks on a Dask cluster whose workers and scheduler may fail at any moment."""

import logging
import queue
import threading
import time
import uuid
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from distributed import Client, get_worker
from distributed.comm.addressing import get_address_host_port

from hopline._version import __version__
from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.storage.backends.s3_client import S3RefusalError
from hopline.storage.store import Store
from hopline.workers.runtime.cluster import checkpoint, is_abandoned
from hopline.workers.runtime.heap import free_memory, release_memory
from hopline.workers.runtime.roster import Roster, WorkerProbe

T = TypeVar("T")
log = logging.getLogger(__name__)

PATIENCE = 60
"""The seconds to wait for a scheduler, and for a worker that can be used."""
_ANSWER_SECONDS = 10
_LOOK_EVERY = 1.0
_TICK = 0.05
_MAX_LOSSES = 10
_MAX_NAMED = 3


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
        self._looked = 0.0
        self._has_worked = False
        self.threads = self.processes = 0
        self._connect()

    def run(
        self, tasks: Sequence[Callable[[], T]], at_once: int, done: Callable[[], None]
    ) -> list[T]:
        self._probe = self._probe or self._write_probe()
        stage, wanted_since = _Stage(tasks, at_once), time.monotonic()
        self._roster.check(self._probe)
        try:
            while len(stage.results) < len(tasks):
                if time.monotonic() > self._looked + _LOOK_EVERY:
                    if not self._look(stage):
                        stage.strand(set())
                        self._connect()
                        wanted_since = time.monotonic()
                    self._roster.check(self._probe)
                if usable := self._roster.usable():
                    self._has_worked, wanted_since = True, time.monotonic()
                    stage.send(self._client, usable)
                else:
                    self._require_hope(time.monotonic() - wanted_since)
                if stage.receive(self._roster):
                    done()
        finally:
            stage.release()
        return [stage.results[number] for number in range(len(tasks))]

    def tidy(self, free: Callable[[], None]) -> None:
        with suppress(Exception):
            workers = [*self._roster.hoped_for()]
            self._client.run(free, workers=workers, on_error="ignore", callback_timeout=1)

    def free_memory(self) -> list[int]:
        def ask(worker: str) -> list[int]:
            with suppress(Exception):
                options = {"workers": [worker], "callback_timeout": _ANSWER_SECONDS}
                return [*self._client.run(free_memory, **options).values()]
            return []

        with ThreadPoolExecutor(max(self.processes, 1)) as pool:
            return [free for found in pool.map(ask, self._roster.hoped_for()) for free in found]

    def close(self) -> None:
        self._roster.name_the_slow()
        self._disconnect()
        self._closing.close()

    def _disconnect(self) -> None:
        if self._client is not None:
            with suppress(Exception):
                self._client.close(timeout=1)

    def _look(self, stage: "_Stage[Any] | None" = None) -> bool:
        """Whether the scheduler answers and has a worker. Follows those that come and go."""

        def ask(question: Any) -> Any:
            return self._client.sync(question, callback_timeout=_ANSWER_SECONDS)

        with suppress(Exception):
            if self._client.status == "running":
                self._roster.count(workers := ask(self._client.scheduler.ncores))
                if hoped_for := self._roster.hoped_for():
                    self.threads, self.processes = sum(hoped_for.values()), len(hoped_for)
                usable = self._roster.usable()
                if stage and (in_doubt := stage.in_doubt(usable)):
                    held = ask(self._client.scheduler.processing)
                    safe = {key for worker in usable for key in held.get(worker, ())}
                    stage.strand({*stage.running} - in_doubt | safe)
                self._looked = time.monotonic()
                return bool(workers)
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
                cause = str(error.__cause__ or error) or "it doesn't answer"
            else:
                self._roster = Roster(self._client)
                if self._look():
                    return
            if time.monotonic() > deadline:
                self._disconnect()
                raise UnavailableError(f"Can't use the Dask scheduler at {self._address}: {cause}.")
            log.warning("Waiting for the Dask scheduler at %s: %s", self._address, cause)
            time.sleep(1)

    def _write_probe(self) -> WorkerProbe:
        key = f"{self._closing.enter_context(self._store.scratch())}/probe"
        self._store.files.create(key)
        return WorkerProbe(__version__, self._store.files, key)

    def _require_hope(self, waited: float) -> None:
        """No worker can be used. Raise if that has lasted, or if all are set up wrongly."""
        faults = self._roster.faults()
        may_pass = any(isinstance(fault, UnavailableError) for fault in faults.values())
        is_final = bool(faults) and not (may_pass or self._has_worked or self._roster.hoped_for())
        if is_final or waited > PATIENCE:
            named = [f"{worker}: {fault}" for worker, fault in faults.items()][:_MAX_NAMED]
            kind = type(next(iter(faults.values()))) if is_final else UnavailableError
            raise kind(" ".join(["No Dask worker can be used.", *named]))


class _Outcome(NamedTuple):
    value: Any = None
    error: Exception | None = None
    worker: str | None = None
    """None if the cluster lost the task, and the error is not the task's own."""


@dataclass(frozen=True)
class _Sent:
    number: int
    future: Any
    workers: frozenset[str]
    """Those that the scheduler may give it to."""


class _Stage(Generic[T]):
    """The tasks of one `run`, and how far each has come."""

    def __init__(self, tasks: Sequence[Callable[[], T]], at_once: int) -> None:
        self._tasks, self._at_once, self._gate = tasks, at_once, _Gate(at_once)
        self._waiting, self._losses = deque(range(len(tasks))), Counter[int]()
        self._ended: queue.SimpleQueue[tuple[str, _Outcome]] = queue.SimpleQueue()
        self._stranded: dict[str, _Sent] = {}
        self.running: dict[str, _Sent] = {}
        self.results: dict[int, T] = {}

    def send(self, client: Any, usable: dict[str, int]) -> None:
        places = sum(min(threads, self._at_once) for threads in usable.values())
        while self._waiting and len(self.running) < places and client.status == "running":
            number, key = self._waiting.popleft(), f"hopline-{uuid.uuid4().hex}"
            if number not in self.results:
                task = _Task(self._tasks[number], key, self._gate)
                future = client.submit(task, key=key, workers=[*usable])
                self.running[key] = _Sent(number, future, frozenset(usable))
                future.add_done_callback(self._begin_fetch)

    def in_doubt(self, usable: dict[str, int]) -> set[str]:
        """The running tasks that may have gone to a worker which is now out."""
        return {key for key, sent in self.running.items() if not sent.workers <= usable.keys()}

    def strand(self, safe: set[str]) -> None:
        """Send the other tasks again. They go on, in case their workers are only slow."""
        for key in self.running.keys() - safe:
            self._stranded[key] = self.running.pop(key)
            self._waiting.appendleft(self._stranded[key].number)

    def receive(self, roster: Roster) -> bool:
        """Wait a moment for a task to end, and say whether that gave a new result."""
        try:
            key, (value, error, worker) = self._ended.get(timeout=_TICK)
        except queue.Empty:
            return False
        was_running = key in self.running
        number = (self.running if was_running else self._stranded).pop(key).number
        if number in self.results:
            return False
        if error is None:
            self.results[number] = value
            return True
        if not was_running:
            return False
        if worker and isinstance(error, UnavailableError | S3RefusalError):
            roster.take_out(worker, error)
        elif worker:
            raise error
        self._losses[number] += 1
        if self._losses[number] >= _MAX_LOSSES:
            raise UnavailableError(f"The cluster keeps losing a task. {error}")
        self._waiting.appendleft(number)
        return False

    def release(self) -> None:
        for sent in (self.running | self._stranded).values():
            sent.future.release()

    def _begin_fetch(self, future: Any) -> None:
        """In a thread of its own, as the worker may freeze while it holds the result."""

        def fetch() -> None:
            try:
                outcome = future.result(timeout=PATIENCE)
            except Exception as loss:
                outcome = _Outcome(error=loss)
            self._ended.put((future.key, outcome))

        threading.Thread(target=fetch, daemon=True).start()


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

    def __call__(self) -> _Outcome:
        worker = get_worker()
        state = worker.state.tasks.get(self._key)
        token = is_abandoned.set(lambda: state is None or state.state == "cancelled")
        try:
            with self._gate.passing():
                return _Outcome(self._work(), worker=worker.address)
        except Exception as error:
            if not isinstance(error, HoplineError | OSError) and not is_abandoned.get()():
                log.exception("A task failed")
            return _Outcome(error=error, worker=worker.address)
        finally:
            is_abandoned.reset(token)
            release_memory()
