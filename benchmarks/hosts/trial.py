"""One deployment lives through a series of faults, each of which strikes in the middle of a job."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path

import httpx

from benchmarks.hosts.deployment import STORE, Deployment
from benchmarks.hosts.faults import Fault
from benchmarks.hosts.workloads import WORKLOADS, Reference, Work, agree
from hopline.storage.store import Store
from hopline.workers.commands.verify import verify
from tests.servers import wait_for

_DEADLINE = 600
_APIS = ("api-1", "api-2")


@dataclass(frozen=True)
class Outcome:
    stage: str
    """Where the first job was when the fault struck."""
    attempts: list[int]
    recovery: float
    """The seconds from the healing to the end of the last job. Below 0, it ended before."""
    duration: float
    """The same, from the start of the fault."""
    named: float | None
    """The seconds until the job's log named the first Dask worker, if it did."""
    lookups: int
    slowest_lookup: float


class Trial:
    """Whatever is wrong, whenever it happens, is an AssertionError. Times are only reported."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._deployment = Deployment(folder)
        self._api = self._deployment.processes["api-2"]
        self._reference, self._store = Reference(folder / "reference"), Store(STORE)
        self._seeds, self._random = count(1000 * seed), random.Random(seed)
        self._stages: dict[str, int] = {}
        self._served = {}
        works = {kind: self._reference.work(kind, next(self._seeds)) for kind in WORKLOADS}
        self._await_deployment()
        for kind, work in works.items():
            ids = [*map(self._api.submit, work.jobs)]
            self._await_jobs(ids)
            self._check(work, ids)
            self._stages[kind] = len(self._api.job(ids[0])["progress"]["finished"])
            self._served |= work.answers

    def survive(self, fault: Fault, kind: str, seconds: float) -> Outcome:
        """Run and update a model of this kind, with the fault lasting at least so long."""
        work = self._reference.work(kind, next(self._seeds))
        self._await_deployment()
        for name in _APIS:
            self._ask(name, self._served)
        # A Dask worker fails early, while there are still tasks for it.
        stages = self._stages[kind] // (2 if fault.hosts[0] == "dask-1" else 1)
        with self._lookups(_APIS[fault.silences_an_api :]) as waits:
            ids = [*map(self._api.submit, work.jobs)]
            stage = self._await_stage(ids[0], self._random.randrange(1, stages))
            fault.begin(self._deployment)
            began = time.time()
            if fault.stops_no_job:
                self._await_jobs(ids)
            time.sleep(max(began + seconds - time.time(), 0))
            fault.end(self._deployment)
            healed = time.time()
            jobs = self._await_jobs(ids)
            self._await_deployment()
        self._check(work, ids)
        attempts, ended = [job["attempt"] for job in jobs], _seconds(jobs[-1]["finished"])
        assert attempts == [1, 1] or not fault.stops_no_job, f"the attempts were {attempts}"
        if ended < began:  # this process was held up, and the fault came too late to count
            return self.survive(fault, kind, seconds)
        times = ended - healed, ended - began, self._named(began)
        return Outcome(stage, attempts, *times, len(waits), max(waits))

    def check_whole(self) -> None:
        assert verify(self._store)["damage"] == []
        for name, process in self._deployment.processes.items():
            log = process.output()
            assert not any(map(log.__contains__, self._deployment.secrets)), f"{name} logs a secret"

    def _await_deployment(self) -> None:
        wait_for(self._deployment.is_up, _DEADLINE, lambda: "a process is not back", pause=1)

    def _job(self, id: str) -> dict:
        """A problem document while the database is away."""
        return self._api.http.get(f"/v1/jobs/{id}", timeout=_DEADLINE).json()

    def _await_stage(self, id: str, finished: int) -> str:
        def reached() -> dict | None:
            job = self._job(id)
            is_there = len(job.get("progress", {}).get("finished", ())) >= finished
            return job if is_there or job.get("finished") else None

        return wait_for(reached, _DEADLINE, lambda: self._job(id), pause=0.1)["progress"]["stage"]

    def _await_jobs(self, ids: list[str]) -> list[dict]:
        def ended() -> list[dict] | None:
            jobs = [*map(self._job, ids)]
            return jobs if all(job.get("finished") for job in jobs) else None

        return wait_for(ended, _DEADLINE, lambda: [*map(self._job, ids)], pause=1)

    def _check(self, work: Work, ids: list[str]) -> None:
        """Each job succeeded and published once, and both APIs give the reference's answers."""
        jobs = self._await_jobs(ids)
        assert all(job["state"] == "succeeded" for job in jobs), jobs
        models = [(one.version, one.job) for one in self._store.models.history(work.name)]
        assert models == [*enumerate(ids, 1)], f"the models are {models}"
        # An attempt at an update that ends just before it publishes the model leaves its graph.
        graphs = Counter(one.job for one in self._store.graphs.history(work.name))
        assert graphs[ids[0]] == 1 <= graphs[ids[1]] <= jobs[1]["attempt"], graphs
        for name in _APIS:
            self._ask(name, work.answers | work.first_answers)

    def _ask(self, name: str, answers: dict) -> list[float]:
        """The seconds that each right answer took."""
        waits = []
        for path, expected in answers.items():
            reply = self._deployment.processes[name].http.get(path)
            assert agree(reply.json(), expected), f"{name} answers {path} with {reply.text}"
            waits.append(reply.elapsed.total_seconds())
        return waits

    @contextmanager
    def _lookups(self, apis: tuple[str, ...]) -> Iterator[list[float]]:
        """Ask each of these for the open models throughout. No request is sent twice."""
        ended, waits, failures = threading.Event(), [], []

        def ask() -> None:
            while not failures:
                try:
                    waits.extend(wait for name in apis for wait in self._ask(name, self._served))
                except (AssertionError, ValueError, httpx.HTTPError) as failure:
                    failures.append(failure)
                if ended.wait(1):
                    return

        (thread := threading.Thread(target=ask)).start()
        try:
            yield waits
        finally:
            ended.set()
            thread.join()
        assert not failures, f"a lookup failed: {failures[0]!r}"

    def _named(self, since: float) -> float | None:
        worker = f"The Dask worker tcp://{self._deployment.network.hosts['dask-1'].address}:"
        lines = self._deployment.processes["worker"].output().splitlines()
        times = (_seconds(json.loads(line)["time"]) for line in lines if worker in line)
        return next((moment - since for moment in times if moment > since), None)


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()
