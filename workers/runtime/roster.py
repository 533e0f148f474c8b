"""Which of a Dask cluster's workers get tasks: those that passed their last check.

Dask keeps a frozen worker for minutes, and knows nothing of the store. So a job checks each worker
itself, every few seconds. One that fails stays in the cluster, which may not be Hopline's alone.
"""

import asyncio
import logging
import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from distributed import Client

from hopline._version import __version__
from hopline.errors import HoplineError, InputError, UnavailableError
from hopline.storage.backends.files import Files

log = logging.getLogger(__name__)

SILENCE = 30.0
"""The seconds that a worker has to answer. Its tasks don't hold that up, however long they run."""
_STORE_SILENCE = 20.0
_CHECK_EVERY = 10.0
_SLOW = 3.0
_SAME_VERSION = "Install the same version of Hopline everywhere."


@dataclass(frozen=True)
class WorkerProbe:
    """Checks a worker, which with another store or other code would seem to find damage."""

    version: str
    files: Files
    key: str
    """A file that the job has written."""

    async def check(self) -> None:
        """Runs on the worker's event loop, so it waits for no task, and must not block."""
        if self.version != __version__:
            raise HoplineError(
                f"It has Hopline {__version__}, and this is {self.version}. {_SAME_VERSION}"
            )
        store, own_thread = self.files.url(""), ThreadPoolExecutor(1)
        looking = asyncio.wrap_future(own_thread.submit(self.files.exists, self.key))
        own_thread.shutdown(wait=False)
        try:
            found = await asyncio.wait_for(looking, _STORE_SILENCE)
        except TimeoutError:
            raise UnavailableError(
                f"It has had no answer from {store} for {_STORE_SILENCE:.0f} seconds."
            ) from None
        if not found:
            raise InputError(
                f"It can't see what the job wrote to {store}. Mount a store at the same path on "
                "every worker, or use --store s3://BUCKET/PREFIX."
            )


@dataclass
class _Worker:
    threads: int
    passed: bool = False
    fault: HoplineError | None = None
    """Why it is out. It has neither this nor `passed` until its first check ends."""
    due: float = 0
    """When it is next checked, which is never while a check is under way."""
    asked: float = 0


class Roster:
    """The workers that one connection to the scheduler knows, by their addresses."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._workers: dict[str, _Worker] = {}

    def count(self, threads: dict[str, int]) -> None:
        """Take the scheduler's word for which workers there are."""
        for address in self._workers.keys() - threads.keys():
            log.warning("The Dask worker %s has left the cluster.", address)
        self._workers = {
            address: self._workers.get(address) or _Worker(count)
            for address, count in threads.items()
        }

    def check(self, probe: WorkerProbe) -> None:
        """Begin the checks that are due."""
        for address, worker in self._workers.items():
            if worker.due <= time.monotonic():
                worker.asked, worker.due = time.monotonic(), math.inf
                threading.Thread(target=self._check, args=(address, probe), daemon=True).start()

    def take_out(self, address: str, fault: HoplineError) -> None:
        """Until it passes a check again."""
        if (worker := self._workers.get(address)) and not worker.fault:
            log.warning("The Dask worker %s gets no tasks for now. %s", address, fault)
        if worker:
            worker.passed, worker.fault = False, fault

    def name_the_slow(self) -> None:
        """At the end of a job, which may be too short for a bad worker's check to fail."""
        for address, worker in self._workers.items():
            waited = time.monotonic() - worker.asked
            if worker.due == math.inf and waited > _SLOW and not worker.fault:
                log.warning(
                    "The Dask worker %s has not shown in %.0f seconds that it can read the store.",
                    address,
                    waited,
                )

    def usable(self) -> dict[str, int]:
        """The threads of each."""
        return {address: one.threads for address, one in self._workers.items() if one.passed}

    def hoped_for(self) -> dict[str, int]:
        """The same, with those whose first check has not ended."""
        return {address: one.threads for address, one in self._workers.items() if not one.fault}

    def faults(self) -> dict[str, HoplineError]:
        return {address: one.fault for address, one in self._workers.items() if one.fault}

    def _check(self, address: str, probe: WorkerProbe) -> None:
        fault = self._fault(address, probe)
        if self._client.status != "running" or not (worker := self._workers.get(address)):
            return
        if fault:
            self.take_out(address, fault)
        else:
            if worker.fault:
                log.warning("The Dask worker %s gets tasks again.", address)
            worker.passed, worker.fault = True, None
        worker.due = time.monotonic() + _CHECK_EVERY

    def _fault(self, address: str, probe: WorkerProbe) -> HoplineError | None:
        try:
            self._client.run(probe.check, workers=[address], callback_timeout=SILENCE)
        except HoplineError as error:
            return error
        except (ImportError, AttributeError) as error:
            return HoplineError(f"It can't load Hopline's code: {error}. {_SAME_VERSION}")
        except TimeoutError:
            return UnavailableError(f"It has not answered for {SILENCE:.0f} seconds.")
        except OSError:
            return UnavailableError("The connection to it failed.")
        except Exception as error:
            return UnavailableError(f"It can't be checked: {error}.")
        return None
