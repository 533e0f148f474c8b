"""Which of the trained candidates are kept: the simplest good one, or an ensemble of a few."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from hopline._arrays import Float32s, Float64s, Int32s
from hopline.workers.models.evaluation.metrics import gap_variance
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import MARGIN, WORST, Cost, beats, best_of

RESAMPLES = 100
MOST_MEMBERS = 4
VOTES = 8
"""An ensemble is made of so many equal votes at most, of which one model may have several."""
CLEARLY_BEHIND = 0.1
"""As a share of the least validation loss."""


@dataclass(frozen=True, eq=False)
class Judged:
    """One model's logits for the validation examples, and how good they are."""

    logits: Float32s
    """Calibrated, so that those of several models can be averaged."""
    example_metrics: Float64s
    losses: Float64s
    score: float
    cost: Cost

    @classmethod
    def of(cls, task: Task, logits: Float32s, targets: Int32s) -> Self:
        if not len(targets):
            return cls(logits, np.empty(0), np.empty(0), np.nan, WORST)
        example_metrics = task.example_metrics(logits, targets)
        losses = task.losses(logits, targets).astype(np.float64)
        score = task.score(example_metrics)
        return cls(logits, example_metrics, losses, score, cost(task, logits, targets))

    def excess_loss(self, other: "Judged", errors: float = 1) -> float:
        """By how much its loss passes the other's, less so many standard errors of that."""
        worse = self.losses - other.losses
        return float(worse.mean() - errors * worse.std() / np.sqrt(len(worse)))

    def is_behind(self, others: "list[Judged]") -> bool:
        best = best_of(others, lambda one: (one.losses.mean(),))
        return self.excess_loss(best) > CLEARLY_BEHIND * float(best.losses.mean())


def cost(task: Task, logits: Float32s, targets: Int32s) -> Cost:
    """Of calibrated logits: their loss, or under --metric how far that is from 1."""
    if task.metric_given:
        return task.validation_cost(logits, targets)
    return (task.loss(logits, targets),)


def keep(
    judged: list[Judged], linear: set[Judged], task: Task, targets: Int32s, seed: int
) -> dict[Judged, float]:
    """The share of each model that is kept. They are given from the simplest to the least simple.

    A linear head is the fastest to serve and the best explained, so it yields to an ensemble only
    for a gain of two standard errors: an ensemble is fitted to the validation examples, and so
    looks better on them than it is.
    """
    if len(judged) == 1:
        return {judged[0]: 1.0}
    alone, shares = simplest(judged, task, seed), ensemble(judged, task, targets)
    logits = np.sum([share * one.logits for one, share in shares.items()], 0)
    mean = Judged.of(task, logits / task.temperature(logits, targets), targets)
    clear = alone not in linear or alone.excess_loss(mean, 2) > 0
    return shares if clear and beats(mean.cost, alone.cost) else {alone: 1.0}


def simplest(judged: list[Judged], task: Task, seed: int) -> Judged:
    """The first that is within one standard error of the best one's score, and of its loss.

    Errors are those of the paired differences. The loss sees gains that a count of hits misses.
    """
    best = best_of(judged, lambda one: (1 - one.score, *one.cost))

    def is_noise(one: Judged) -> bool:
        if one is best:
            return True
        if one.excess_loss(best) > MARGIN * abs(best.losses.mean()):
            return False
        pair = best.example_metrics, one.example_metrics
        return best.score - one.score <= math.sqrt(gap_variance(task.score, *pair, RESAMPLES, seed))

    return next(filter(is_noise, judged))


def ensemble(judged: list[Judged], task: Task, targets: Int32s) -> dict[Judged, float]:
    """Each member's share. Each vote goes to the model that helps most (Caruana et al., 2004)."""
    votes: Counter[Judged] = Counter()
    total, least, kept = np.zeros_like(judged[0].logits), WORST, votes
    for count in range(1, VOTES + 1):
        allowed = judged if len(votes) < MOST_MEMBERS else list(votes)
        costs = {one: cost(task, (total + one.logits) / count, targets) for one in allowed}
        pick = best_of(costs, costs.__getitem__)
        votes, total = votes + Counter([pick]), total + pick.logits
        if beats(costs[pick], least):
            least, kept = costs[pick], votes
    return {one: count / kept.total() for one, count in kept.most_common()}
