"""The jobs of a trial, and the answers that one undisturbed process gives for them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from pydantic import TypeAdapter

from benchmarks.hosts.deployment import INPUTS
from hopline.service.app import create_app
from hopline.service.http.access import Tokens
from hopline.specs.compute import ComputeSpec
from hopline.specs.requests import Request
from hopline.specs.service import ServeSpec
from hopline.storage.jobs.queue import Queue
from hopline.storage.store import Store, open_files
from hopline.workers.commands.pipeline import execute
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress
from tests.purchases import purchases
from tests.questions import DAY, random_shop

Send = Callable[[str, pd.DataFrame], str]
"""Puts a table in the bucket, and gives its address."""
_NODES = 300


@dataclass(frozen=True)
class Workload:
    run: dict[str, Any]
    update: dict[str, Any]
    routes: list[str]
    """What is asked of its model."""


def edge_list(seed: int, send: Send) -> Workload:
    """Wide enough for a task on each Dask worker."""
    rng, ids = np.random.default_rng(seed), np.arange(_NODES)
    values = rng.normal(size=(_NODES, 96)).astype(np.float32)
    values[ids, ids % 3] += 1
    nodes = pd.DataFrame({"id": ids, "x": list(values), "label": ids % 3})
    sources = rng.integers(_NODES, size=5 * _NODES)
    targets = (sources + 3 * rng.integers(1, _NODES, len(sources))) % _NODES
    edges = pd.DataFrame({"source": sources, "target": targets})
    graph = {"edges": send("edges", edges[20:]), "nodes": [send("nodes", nodes)]}
    return Workload(
        {"graph": graph, "model": {"type": "sgc", "l2": 0.01}},
        {"edges": [send("new-edges", edges[:20])]},
        [_asking("predictions", ids[::10]), "top?label=1&count=5"],
    )


def question(seed: int, send: Send) -> Workload:
    shop = random_shop(4 * seed + 1)
    before, day = shop.until(eve := shop.latest - 3 * DAY), shop.between(eve, shop.latest)
    tables = {
        name: own | {"path": send(name, before.raw(name))} for name, own in shop.tables.items()
    }
    return Workload(
        {
            "graph": {"predict": "customers", "tables": tables},
            "question": {"target": "count(orders) = 0", "horizon": "20d"},
            "propagation": {"max_features": 100},
            "model": {"type": "sgc", "l2": 0.01},
        },
        {"rows": {"orders": send("new-orders", day.raw("orders"))}},
        [_asking("predictions", shop.frames["customers"].id), "top?count=5"],
    )


def recommendations(seed: int, send: Send) -> Workload:
    day = purchases(users=2, seed=seed, first=160)
    return Workload(
        {"graph": {"edges": send("edges", purchases(seed=seed))}, "model": {"task": "recommend"}},
        {"edges": [send("new-edges", day)]},
        [_asking("recommendations", ["3", "77", "161", "nobody"])],
    )


WORKLOADS = {"edges": edge_list, "question": question, "lists": recommendations}


def _asking(route: str, nodes: Any) -> str:
    return f"{route}?{'&'.join(f'node={node}' for node in nodes)}"


@dataclass(frozen=True)
class Work:
    name: str
    jobs: list[dict[str, Any]]
    answers: dict[str, Any]
    """By path, what the API must say once the jobs have ended."""
    first_answers: dict[str, Any]
    """The same, of the version before the update."""


class Reference:
    """A store in a folder, and an API on it, both in this process."""

    def __init__(self, folder: Path) -> None:
        self._store, self._inputs = Store(folder), open_files(INPUTS)
        queue = Queue(self._store.files)
        app = create_app(ServeSpec(), self._store, queue, Tokens(), threading.Event())
        self._client = TestClient(app, "http://localhost:8000").__enter__()

    def work(self, kind: str, seed: int) -> Work:
        """Each seed has other data, so that no job finds its results stored."""
        name = f"{kind}-{seed}"

        def send(table: str, rows: pd.DataFrame) -> str:
            self._inputs.create(key := f"{name}/{table}.parquet", rows.to_parquet(index=False))
            return self._inputs.url(key)

        def ask(*endings: str) -> dict[str, Any]:
            paths = [f"/v1/models/{name}/{one}{end}" for one in made.routes for end in endings]
            return {path: self._client.get(path).raise_for_status().json() for path in paths}

        made = WORKLOADS[kind](seed, send)
        jobs = [
            {"kind": "run", "name": name, **made.run},
            {"kind": "update", "name": name, "gates": False, **made.update},
        ]
        for job in jobs:
            with open_context(self._store, ComputeSpec(workers=1), Progress()) as context:
                execute(TypeAdapter(Request).validate_python(job), context)
        return Work(name, jobs, ask("", "&version=2"), ask("&version=1"))


def agree(ours: Any, theirs: Any) -> bool:
    """Whether two answers are the same, but for rounding."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(agree(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(agree, ours, theirs))
    if isinstance(ours, float) and isinstance(theirs, float):
        return bool(np.isclose(ours, theirs, rtol=1e-4, atol=1e-4))
    return bool(ours == theirs)
