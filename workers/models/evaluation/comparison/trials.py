"""One training, timed from X to a prediction for every node, with its peak memory."""

import math
import statistics
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import psutil

from hopline._arrays import Float64s
from hopline._native import frozen
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.panels import PANEL_WIDTHS
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.training import SplitMetrics, Training
from hopline.workers.models.config import with_defaults
from hopline.workers.models.evaluation.comparison.candidates import Candidate
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.stage import train
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.runtime.memory import MIB
from hopline.workers.runtime.progress import Prefixed
from hopline.workers.sparse.blocks import Block
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.layout import Layout
from hopline.workers.sparse.operator import CpuOperator

POLL_SECONDS = 0.02


@dataclass(frozen=True)
class Trial:
    metrics: dict[str, SplitMetrics]
    training: Training
    example_metrics: Float64s
    """Of the validation examples. Trials with one seed have the same ones."""
    seconds: float
    peak_mib: int


def run_trial(
    context: Context, kind: TrainKind, graph: Graph, candidate: Candidate, seed: int
) -> Trial:
    # Under a digest of its own, the graph has no stored hops to flatter a model's time.
    unseen = replace(graph, manifest=graph.manifest.model_copy(update={"digest": uuid.uuid4().hex}))
    spec = candidate.spec.model_copy(update={"seed": seed})
    context = replace(context, progress=Prefixed(context.progress, candidate.type))
    context.progress.start("Loading", 0)
    _load_libraries(kind, candidate, graph)
    release_memory()
    made: set[str | None] = set()
    try:
        with _watching_memory() as peak:
            start = time.perf_counter()
            trained = train(context, kind, unseen, candidate.propagation, spec, keep=False)
            seconds = time.perf_counter() - start
        made.add(trained.manifest.feature_set)  # under --inductive, of yet another digest
    finally:
        made |= {found.manifest.key for found in context.store.feature_sets.of_graph(unseen)}
        for key in filter(None, made):
            graph.files.remove(f"features/{key}/manifest.json")  # first, so none finds half of it
            graph.files.remove(f"features/{key}")
    assert trained.example_metrics is not None
    model, peak_mib = trained.manifest, math.ceil(peak[0] / MIB)
    return Trial(model.metrics, model.training, trained.example_metrics, seconds, peak_mib)


def figures_of(trials: list[Trial] | None) -> dict[str, Any]:
    if not trials:
        return dict.fromkeys(["metrics", "spread", "seconds", "peak_mib", "passes", "stopped"])
    seconds, spread = [trial.seconds for trial in trials], None
    if len(trials) > 1:
        spread = _over(trials, statistics.stdev) | {"seconds": statistics.stdev(seconds)}
    return {
        "metrics": _over(trials, statistics.mean),
        "spread": spread,
        "seconds": statistics.mean(seconds),
        "peak_mib": max(trial.peak_mib for trial in trials),
        "passes": statistics.mean(trial.training.passes for trial in trials),
        "stopped": sorted({trial.training.stopped for trial in trials}),
    }


def _over(trials: list[Trial], statistic: Any) -> dict[str, Any]:
    """Of each single number that every trial has, in each split."""
    each = [{split: x.figures for split, x in trial.metrics.items()} for trial in trials]
    return {
        split: {
            name: statistic([one[split][name] for one in each])
            for name in figures
            if all(name in one.get(split, {}) for one in each)
        }
        for split, figures in each[0].items()
    }


def _load_libraries(kind: TrainKind, candidate: Candidate, graph: Graph) -> None:
    """A process pays for them once, and that would be charged to whichever model came first."""
    grouped = graph.manifest.grouped
    for library in with_defaults(kind, candidate.propagation, candidate.spec, grouped).libraries:
        library.load()
    # numba sets itself up at its first call, here on one node with no edge.
    scaling = Scaling.of(np.zeros(1), np.zeros(1, np.bool_), "symmetric", "fill")
    block = Block(0, Csr(frozen(np.zeros(2, np.int64)), frozen(np.zeros(0, np.int32)), None))
    panels = list(np.zeros((2, 1, PANEL_WIDTHS[-1]), np.float32))
    list(CpuOperator([block], scaling, Layout(), 1, 1).smooth(panels, [Step()], lambda: None))


@contextmanager
def _watching_memory() -> Iterator[list[int]]:
    """Its one item is the most anonymous memory that this process has held inside the block."""
    process, done, peak = psutil.Process(), threading.Event(), [0]

    def watch() -> None:
        while True:
            memory = process.memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))
            if done.wait(POLL_SECONDS):
                return

    thread = threading.Thread(target=watch, name="hopline-memory", daemon=True)
    thread.start()
    try:
        yield peak
    finally:
        done.set()
        thread.join()
