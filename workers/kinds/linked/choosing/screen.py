"""One quick fit of trees to a sample, which goes on as it is offered more columns.

Whatever the task, it is a regression on a few numbers that stand for the label. What the trees so
far leave unexplained shows whether new columns add anything.
"""

from dataclasses import dataclass
from typing import Self

import lightgbm
import numpy as np
from scipy.sparse import csr_array

from hopline._arrays import Float32s, Float64s, Int32s
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import beats
from hopline.workers.models.trees.boosting import at_most
from hopline.workers.runtime.libraries import openmp_threads

LEAST_TRAIN, MOST_TRAIN = 6_000, 12_000
"""Between the two, the sample is a tenth of the training rows."""
LEAST_ROUNDS, MOST_ROUNDS, PATIENCE = 40, 200, 10
_MOST_NUMBERS = 6
_WIDE_SHARE, _WIDE_ERRORS = 0.01, 3.0
"""A wide column must explain this share of what is left, by so many standard errors."""


@dataclass(frozen=True)
class Sample:
    nodes: Int32s
    """Those for training, and then those for validation."""
    train: int
    """How many are for training."""
    numbers: Float64s
    """A row for each node. Each column has the mean 0 and the deviation 1 in training."""

    @classmethod
    def of(cls, task: Task, train: SplitExamples, val: SplitExamples, seed: int) -> Self:
        """A rare class is kept whole."""
        size = min(max(len(train) // 10, LEAST_TRAIN), MOST_TRAIN)
        train = at_most(size, train, task.stratified, seed)[0]
        val = at_most(size // 2, val, task.stratified, seed)[0]
        numbers = _numbers(task, np.concatenate([train.targets, val.targets]), seed)
        fitted = numbers[: len(train)]
        if task.numeric:  # so that a few huge amounts don't decide
            middle = np.median(fitted, 0)
            numbers = np.arcsinh((numbers - middle) / _or_one(np.abs(fitted - middle).mean(0)))
            fitted = numbers[: len(train)]
        numbers = (numbers - fitted.mean(0)) / _or_one(fitted.std(0))
        return cls(np.concatenate([train.rows, val.rows]), len(train), numbers)


@dataclass(frozen=True)
class Step:
    gains: Float64s
    """For each column, how much its splits lowered the training loss."""
    left: Float64s
    """Of the sample's numbers, what is still unexplained."""
    errors: float
    """The fall of the validation loss, in standard errors."""
    share: float
    """The same, as a share of that loss."""


class Screen:
    def __init__(self, sample: Sample, seed: int, cores: int) -> None:
        self._train, self.left = sample.train, sample.numbers
        self._settings = {
            "objective": "regression",
            "boost_from_average": False,
            "learning_rate": 0.12,
            "num_leaves": 8,
            "feature_fraction": 0.3,
            "lambda_l2": 10.0,
            "min_data_in_leaf": min(max(sample.train // 100, 2), 40),
            "feature_pre_filter": False,
            "max_bin": 31,
            "bin_construct_sample_cnt": 3000,
            "enable_bundle": False,
            "force_col_wise": True,
            "deterministic": True,
            "seed": seed % 2**31,
            "num_threads": openmp_threads(cores),
            "verbosity": -1,
        }

    def boost(self, values: Float32s, least_rounds: int = 1) -> Step:
        """The caller takes the step by setting `left`. Gains are of `least_rounds` or more."""
        cut, left = self._train, self.left.copy()
        train = lightgbm.Dataset(values[:cut], left[:cut, 0], params=self._settings).construct()
        val = train.create_valid(values[cut:], left[cut:, 0], params=self._settings).construct()
        gains = np.zeros(values.shape[1])
        for number in left.T:
            train.set_label(number[:cut])
            booster = lightgbm.Booster(self._settings, train)
            booster.add_valid(val.set_label(number[cut:]), "val")
            least, best = np.square(number[cut:]).mean(), 0
            for done in range(1, MOST_ROUNDS + 1):
                booster.update()
                if beats((loss := booster.eval_valid()[0][2],), (least,)):
                    least, best = loss, booster.current_iteration()
                if done >= max(best + PATIENCE, least_rounds):
                    break
            gains += booster.feature_importance("gain", max(best, least_rounds))
            if best:
                number -= np.asarray(booster.predict(values, num_iteration=best, num_threads=1))
        # A shift of all the rows alike is one lucky guess at their period, and not many.
        before, after = (np.square(x[cut:] - x[cut:].mean(0)).sum(1) for x in (self.left, left))
        return Step(gains, left, _errors(before - after), 1 - after.sum() / (before.sum() or 1))

    def gain_of_wide(self, values: Float32s) -> float:
        """The share that a ridge regression explains in validation, or 0 if that is too little.

        Trees see little of what is spread thinly over many columns. `values` is overwritten.
        """
        cut, known = self._train, ~np.isnan(values)
        values[~known] = 0
        values -= values[:cut].sum(0) / known[:cut].sum(0).clip(min=1)
        values *= known
        values /= np.abs(values[:cut]).max() or 1
        train, left = values[:cut], self.left.astype(np.float32)
        gram = (train.T @ train).astype(np.float64)
        gram += np.eye(len(gram)) * (gram.trace() / cut * 10 or 1)
        guess = values[cut:] @ np.linalg.solve(gram, train.T @ left[:cut]).astype(np.float32)
        rest = self.left[cut:] - self.left[cut:].mean(0)
        agreement = ((guess - guess.mean(0)) * rest).sum(1)
        share = agreement.mean() ** 2 / (guess.var(0).sum() * rest.var(0).sum() or 1)
        return float(share) if share > _WIDE_SHARE and _errors(agreement) > _WIDE_ERRORS else 0


def _numbers(task: Task, targets: Int32s, seed: int) -> Float64s:
    """A number for each class, label or amount. Too many are mixed into a few, by random signs."""
    distinct, codes = np.unique(targets, return_inverse=True)
    names, table = task.label_table(distinct)
    if task.stratified and len(names) == 2:
        mixing = np.array([[0.0], [1.0]])
    elif len(names) <= _MOST_NUMBERS:
        mixing = np.eye(len(names))
    else:
        mixing = np.random.default_rng(seed).choice([-1.0, 1.0], (len(names), _MOST_NUMBERS))
    rows = csr_array((table.weights, table.indices, table.indptr), (len(distinct), len(names)))
    return np.asarray(rows @ mixing)[codes]


def _errors(amounts: Float64s) -> float:
    return float(amounts.mean() * np.sqrt(len(amounts)) / (amounts.std() or 1))


def _or_one(spreads: Float64s) -> Float64s:
    return np.where(spreads > 0, spreads, 1)
