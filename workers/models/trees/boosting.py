"""Fitting gradient-boosted trees, until the validation split stops gaining from them."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import AnyArray, Float64s, Int32s
from hopline.storage.arrays.chunked import Array
from hopline.storage.models.training import Training
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Fit, Problem
from hopline.workers.models.model_type import Shape
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import WORST, Cost, beats
from hopline.workers.models.trees import memory, start
from hopline.workers.models.trees.forest import as_weights
from hopline.workers.models.trees.rows import LEAST_IN_BIN, QuietDataset, StoredRows
from hopline.workers.runtime.libraries import openmp_threads
from hopline.workers.runtime.memory import MIB

MOST_ROUNDS = 2000
UNCHECKED_TRAVEL = 6.0
"""The rounds times the learning rate, where there are no validation examples to stop on."""
PATIENT_TRAVEL = 1.5
"""The patience times the learning rate, unless --patience is given."""
CHANCES = 10
"""Boosting has converged when each column was offered about so often, and no tree could split."""
SLOW_RATE, FAST_RATE, CHEAP_ROUND = 0.05, 0.15, 1e6
"""Between the two, the learning rate grows with the root of a round's work, which is its rows
times the columns that a tree sees times its trees."""


@dataclass(frozen=True)
class _Binned:
    """Examples as LightGBM holds them, with about a byte for each value."""

    targets: Int32s
    dataset: lightgbm.Dataset


class _Boosted(NamedTuple):
    text: str
    rounds: int
    kept: int
    stopped: str
    gains: Float64s
    """For each column, how much its splits lowered the training loss."""


def fit(problem: Problem) -> Fit:
    spec, task = problem.train.spec, problem.task.with_loss(problem.train.spec.loss)
    problem = replace(problem, examples=(examples := replace(problem.examples, task=task)))
    most_rows, most_trees = _share_budget(problem)
    val_rows = max(most_rows - len(examples.train), most_rows // 4)
    val, val_weights = at_most(val_rows, examples.val, task.stratified, spec.seed)
    train, weights = at_most(most_rows - len(val), examples.train, task.stratified, spec.seed)
    settings = _settings(problem, len(train))
    rate, outputs = settings["learning_rate"], len(task.outputs)
    problem.train.context.progress.start("Fitting", 0)
    starts = _starts(problem, settings)
    binned = [_bin(problem, problem.train.features, train, weights, settings)]
    if len(val):
        binned.append(_bin(problem, problem.val.features, val, val_weights, settings, binned[0]))
    wanted = spec.epochs or (MOST_ROUNDS if len(val) else math.ceil(UNCHECKED_TRAVEL / rate))
    rounds, boosted = min(wanted, most_trees // outputs), []
    for output in range(task.plain_outputs):
        for one in binned:
            one.dataset.set_label(task.plain_labels(one.targets, output))
        if starts:
            sources = (problem.train.features, train), (problem.val.features, val)
            for one, (features, split) in zip(binned, sources, strict=False):
                one.dataset.set_init_score(_start_scores(starts[output], features, split))
        if problem.first_fit:
            wanted = problem.first_fit.rounds[output]
            rounds = min(wanted, most_trees // outputs)
        boosted.append(_boost(problem, settings, binned, rounds))
    longest = max(boosted, key=lambda one: one.rounds)
    training = Training(
        learning_rate=rate,
        passes=longest.rounds,
        rounds=[one.kept for one in boosted],
        stopped="memory" if longest.rounds == rounds < wanted else longest.stopped,
    )
    if len(train) < len(examples.train):
        training |= Training(sampled_rows=len(train))
    importance = np.sum([one.gains for one in boosted], 0)
    forest = as_weights([one.text for one in boosted], task.exponential_link(), starts)
    return Fit(forest, training, importance=importance)


def _starts(problem: Problem, settings: dict[str, Any]) -> list[start.Start]:
    task, features = problem.task, problem.train.features
    if settings["objective"] != "tweedie" or features.shape[1] > start.MOST_COLUMNS:
        return []
    most = start.MOST_VALUES // max(features.shape[1], 16)
    some = at_most(most, problem.examples.train, False, problem.train.spec.seed)[0]
    rows, power = features.read_rows(some.rows), settings["tweedie_variance_power"]
    with threadpool_limits(1, "blas"):
        amounts = (task.plain_labels(some.targets, one) for one in range(task.plain_outputs))
        return [start.Start.fit(rows, one, power) for one in amounts]


def _start_scores(first: start.Start, features: Array, split: SplitExamples) -> Float64s:
    size = start.MOST_VALUES // features.shape[1]
    batches = (split.rows[at : at + size] for at in range(0, len(split), size))
    return np.concatenate([first.scores(features.read_rows(rows)) for rows in batches])


def _share_budget(problem: Problem) -> tuple[int, int]:
    """The most examples and trees. Examples have the first claim on what is beyond the least."""
    count = len(problem.examples.train) + len(problem.examples.val)
    shape = Shape(count, 0, problem.train.features.shape[1], problem.train.outputs)
    spare, each = max(problem.train.spare_bytes, 0), memory.row_bytes(shape)
    rows = memory.minimum_rows(shape)
    beyond = min(count - rows, spare // each)
    trees = memory.minimum_trees(shape) + (spare - beyond * each) // memory.TREE_BYTES
    return rows + beyond, trees


def _settings(problem: Problem, rows: int) -> dict[str, Any]:
    spec, outputs = problem.train.spec, problem.train.outputs
    columns = problem.train.features.shape[1]
    work = rows * columns * memory.share_of_columns(columns) * (1 if outputs == 2 else outputs)
    rate = min(max(SLOW_RATE * math.sqrt(work / CHEAP_ROUND), SLOW_RATE), FAST_RATE)
    given_rate = problem.first_fit.learning_rate if problem.first_fit else spec.learning_rate
    return problem.task.tree_objective() | {
        "learning_rate": given_rate or round(rate, 2),
        "num_leaves": spec.leaves,
        "extra_trees": spec.splits == "random",
        "feature_fraction": memory.share_of_columns(columns),
        "lambda_l2": 10.0,
        "min_data_in_leaf": min(max(rows // 50, 1), 20),
        "min_data_in_bin": LEAST_IN_BIN if rows > 100 else 1,
        "feature_pre_filter": False,
        "max_bin": memory.bins(columns),
        "bin_construct_sample_cnt": memory.sample_rows(columns),
        "histogram_pool_size": memory.HISTOGRAM_BYTES // MIB,
        "force_col_wise": True,  # by rows it would keep a second copy of the bins
        "deterministic": True,
        "seed": spec.seed % 2**31,
        "num_threads": openmp_threads(problem.train.context.cores),
        "verbosity": -1,
    }


def _bin(
    problem: Problem,
    features: Array,
    split: SplitExamples,
    weights: Float64s,
    settings: dict[str, Any],
    like: _Binned | None = None,
) -> _Binned:
    sampled = 0 if like else settings["bin_construct_sample_cnt"]
    dataset = QuietDataset(
        StoredRows(features, split.rows, sampled),
        label=problem.task.plain_labels(split.targets, 0),
        weight=weights * problem.task.example_weights(split.targets),
        reference=like.dataset if like else None,
        params=settings,
    )
    return _Binned(split.targets, dataset.construct())


def _boost(
    problem: Problem, settings: dict[str, Any], binned: list[_Binned], rounds: int
) -> _Boosted:
    (train, *val), progress = binned, problem.train.context.progress
    booster = lightgbm.Booster(settings, train.dataset)
    for one in val:
        booster.add_valid(one.dataset, "val")
    patience = problem.train.spec.patience or math.ceil(PATIENT_TRAVEL / settings["learning_rate"])
    least, kept, gained, stopped = WORST, 0, 0, "epochs"
    tries = math.ceil(CHANCES / settings["feature_fraction"])
    for done in range(1, rounds + 1):
        # A tree sees only some columns. One that can't split on them is not kept.
        if all(booster.update() for _ in range(tries)):
            kept, stopped = kept or booster.current_iteration(), "converged"
            break
        progress.advance()
        cost = _validation_cost(problem.task, booster, val[0].targets) if val else WORST
        if not val or beats(cost, least):
            least, kept, gained = cost, booster.current_iteration(), done
        if done - gained >= patience:
            stopped = "validation"
            break
    gains = booster.feature_importance("gain", kept).astype(np.float64)
    return _Boosted(booster.model_to_string(kept), done, kept, stopped, gains)


def _validation_cost(task: Task, booster: lightgbm.Booster, targets: Int32s) -> Cost:
    """LightGBM's own loss, or under --metric the task's cost, from LightGBM's probabilities."""
    if not task.metric_given:
        return (booster.eval_valid()[0][2],)

    def score(probabilities: AnyArray, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        if probabilities.ndim == 1:
            probabilities = np.stack([1 - probabilities, probabilities], 1)
        logits = np.log(probabilities.clip(min=1e-30)).astype(np.float32)
        return "score", task.score(task.example_metrics(logits, targets)), True

    loss, scored = booster.eval_valid(score)
    return task.cost(scored[2], loss[2])


def at_most(
    count: int, split: SplitExamples, by_class: bool, seed: int
) -> tuple[SplitExamples, Float64s]:
    """A sample of the examples, and for each the number of examples that it stands for.

    With `by_class` the large classes are thinned first, so that a rare one is kept whole.
    """
    if len(split) <= count:
        return split, np.ones(len(split))
    strata = split.targets if by_class else np.zeros(len(split), np.int8)
    sizes = np.bincount(strata)
    ranked = np.sort(sizes)
    # Were every class cut to the size of the k-th smallest, the sample would have so many.
    totals = np.cumsum(ranked) + ranked * np.arange(len(ranked))[::-1]
    whole = int(np.searchsorted(totals, count, "right"))
    cap = max((count - int(ranked[:whole].sum())) // (len(ranked) - whole), 1)
    rng = np.random.default_rng(seed)
    chosen = [
        rng.choice(np.flatnonzero(strata == stratum), min(size, cap), replace=False)
        for stratum, size in enumerate(sizes.tolist())
    ]
    places = np.sort(np.concatenate(chosen))
    return split.take(places), np.maximum(sizes / cap, 1)[strata[places]]
