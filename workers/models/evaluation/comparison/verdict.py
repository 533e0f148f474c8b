"""Whether any model beats SGC by more than noise. Test labels play no part."""

import math
import statistics
from typing import Any

import numpy as np

from hopline._arrays import Float64s
from hopline.workers.models.evaluation.comparison.trials import Trial
from hopline.workers.models.tasks.base import Task

RESAMPLES = 200
FALSE_ALARMS = 0.025
"""The chance that any of the rivals is called better, if none is."""
FEWEST_EXAMPLES = 20
"""With fewer, resampling says too little of the noise."""

Gains = dict[str, dict[str, float]]


def judge(task: Task, trials: dict[str, list[Trial]]) -> tuple[dict[str, Any], Gains]:
    """Also each rival's gain over the baseline, and the most that noise would explain.

    The baseline is sgc, or without it the first model.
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
    variance = statistics.mean(_resampled_variance(task, *pair) for pair in pairs)
    if len(gaps) > 1:
        variance += statistics.variance(gaps) / len(gaps)
    return {"gain": statistics.mean(gaps), "noise": errors * math.sqrt(variance)}


def _resampled_variance(task: Task, ours: Float64s, theirs: Float64s) -> float:
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(ours), size=len(ours)) for _ in range(RESAMPLES))
    return float(np.var([task.score(ours[draw]) - task.score(theirs[draw]) for draw in draws]))


def _sentence(baseline: str, better: list[str], gains: Gains) -> str:
    if not better:
        return f"No model beats {baseline} by more than noise on the validation split."
    *first, last = (f"{name} ({gains[name]['gain']:+.3f})" for name in better)
    names = f"{', '.join(first)} and {last} beat" if first else f"{last} beats"
    return f"{names} {baseline} by more than noise on the validation split."
