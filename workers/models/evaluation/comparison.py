"""Comparing models: which are entered, each one's time and peak memory, and the verdict."""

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
from hopline.errors import InputError
from hopline.specs.model import ModelName, ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.studies import CompareRequest
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.panels import PANEL_WIDTHS
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.training import SplitMetrics, Training
from hopline.workers.models.config import with_defaults
from hopline.workers.models.evaluation.metrics import gap_variance
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.registry import MODEL_TYPES, type_options
from hopline.workers.models.stage import train
from hopline.workers.models.tasks.base import Task
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.heap import release_memory
from hopline.workers.runtime.memory import MIB
from hopline.workers.runtime.progress import Prefixed
from hopline.workers.sparse.blocks import Block
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.layout import Layout
from hopline.workers.sparse.operator import CpuOperator

POLL_SECONDS = 0.02
_FILTER = {"hops", "filter", "alpha"}
"""These are what tells sgc from linear, ssgc and the rest, so only sgc is given them."""
RESAMPLES = 200
FALSE_ALARMS = 0.025
"""The chance that any of the rivals is called better, if none is."""
FEWEST_EXAMPLES = 20
"""With fewer, resampling says too little of the noise."""

Gains = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Candidate:
    propagation: PropagationSpec
    spec: ModelSpec
    refusal: str | None = None
    """Why it can't be trained with these options, or on this kind of graph."""

    @property
    def type(self) -> str:
        return self.spec.type

    @property
    def is_network(self) -> bool:
        return not MODEL_TYPES[self.type].precomputed


def candidates(kind: TrainKind, request: CompareRequest, graph: GraphManifest) -> list[Candidate]:
    """An option goes to each model that has a use for it. One that none has is refused."""
    usual = [name for name in kind.compared if MODEL_TYPES[name].precomputed or not graph.grouped]
    found = [_candidate(kind, request, name, graph) for name in request.models or usual]
    if all(candidate.refusal for candidate in found):
        raise InputError(str(found[0].refusal))
    unused = {
        *request.model.model_dump(exclude_defaults=True),
        *request.propagation.model_dump(exclude_defaults=True),
    }
    for candidate in found:
        unused -= candidate.spec.model_fields_set | candidate.propagation.model_fields_set
    for option in sorted(unused):
        raise InputError(
            f"None of the models has a use for --{option.replace('_', '-')}. Leave it out, or "
            "change --models."
        )
    return found


def _candidate(
    kind: TrainKind, request: CompareRequest, name: ModelName, graph: GraphManifest
) -> Candidate:
    shared = request.propagation.model_dump(
        exclude_defaults=True, exclude=None if name == "sgc" else _FILTER
    )
    propagation = PropagationSpec(**shared)
    try:
        defaults = kind.model_type(name).defaults
    except InputError as error:
        return Candidate(propagation, ModelSpec(type=name), str(error))
    others = type_options() - defaults.keys()
    if defaults.get("optimizer") == "adam":
        others.add("optimizer")
    elif request.model.optimizer != "adam":
        others.add("learning_rate")
    spec = ModelSpec(type=name, **request.model.model_dump(exclude_defaults=True, exclude=others))
    try:
        with_defaults(kind, propagation, spec, graph.grouped)
    except InputError as error:
        return Candidate(propagation, spec, str(error))
    return Candidate(propagation, spec)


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


def judge(task: Task, trials: dict[str, list[Trial]]) -> tuple[dict[str, Any], Gains]:
    """Whether any model beats the baseline by more than noise. Test labels play no part.

    Also gives each rival's gain, and the most that noise would explain. The baseline is sgc, or
    without it the first model.
    """
    baseline = "sgc" if "sgc" in trials else next(iter(trials), None)
    rivals = [name for name in trials if name != baseline]
    gains: Gains = {}
    better: list[str] = []
    if baseline is None:
        text = "No model could be trained."
    elif not rivals:
        text = f"Only {baseline} was trained, so there is nothing to set it against."
    elif len(trials[baseline][0].example_metrics) < FEWEST_EXAMPLES:
        text = f"It takes {FEWEST_EXAMPLES} validation examples to tell a gain from noise."
    else:
        errors = statistics.NormalDist().inv_cdf(1 - FALSE_ALARMS / len(rivals))
        gains = {name: _gain(task, trials[name], trials[baseline], errors) for name in rivals}
        ranked = sorted(rivals, key=lambda name: -gains[name]["gain"])
        better = [name for name in ranked if gains[name]["gain"] > gains[name]["noise"]]
        text = _sentence(baseline, better, gains)
    return {"baseline": baseline, "better": better, "text": text}, gains


def _gain(task: Task, rival: list[Trial], baseline: list[Trial], errors: float) -> dict[str, float]:
    """More seeds shrink their own noise, but not that of having only these validation examples."""
    pairs = [
        (one.example_metrics, other.example_metrics)
        for one, other in zip(rival, baseline, strict=True)
    ]
    gaps = [task.score(ours) - task.score(theirs) for ours, theirs in pairs]
    variance = statistics.mean(gap_variance(task.score, *pair, RESAMPLES, 0) for pair in pairs)
    if len(gaps) > 1:
        variance += statistics.variance(gaps) / len(gaps)
    return {"gain": statistics.mean(gaps), "noise": errors * math.sqrt(variance)}


def _sentence(baseline: str, better: list[str], gains: Gains) -> str:
    if not better:
        return f"No model beats {baseline} by more than noise on the validation split."
    *first, last = (f"{name} ({gains[name]['gain']:+.3f})" for name in better)
    names = f"{', '.join(first)} and {last} beat" if first else f"{last} beats"
    return f"{names} {baseline} by more than noise on the validation split."
