"""`--model auto`: the simplest model on precomputed features that no other beats beyond noise."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.config import with_defaults
from hopline.workers.models.fitting import Fit
from hopline.workers.models.learning import Learner
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.tasks.base import Metrics, Task
from hopline.workers.sparse.formulas import sections

CANDIDATES: list[tuple[str, dict[str, Any]]] = [
    ("sgc", {"hops": 2}),
    ("linear", {}),
    ("sgc", {"hops": 1}),
    ("sgc", {"hops": 3}),
    ("ssgc", {}),
    ("sgc", {"filter": "stack", "hops": 3}),
    ("mlp", {}),
    ("sign", {}),
]
"""In the order in which they are tried, and preferred: plain SGC, and then from simple to less."""
RESAMPLES = 100


@dataclass(frozen=True)
class _Trial:
    config: TrainingConfig
    fit: Fit
    example_metrics: Metrics
    losses: NDArray[np.float32]
    """Of each validation example, after calibration."""
    record: dict[str, Any]


def choose(learner: Learner, asked: TrainingConfig) -> tuple[TrainingConfig, Fit]:
    """The fit's `training` has every candidate: what it scored, or why it wasn't tried."""
    context, task, manifest = learner.context, learner.examples.task, learner.whole.graph.manifest
    deadline = time.monotonic() + (asked.spec.time_budget or 0)
    trials: list[_Trial] = []
    records: list[dict[str, Any]] = []
    unit = 0.0
    for model_type, options in CANDIDATES:
        config = _config(asked, model_type, options, manifest.grouped)
        propagation = config.propagation
        record: dict[str, Any] = {"type": model_type}
        record |= {"filter": propagation.filter, "hops": propagation.hops}
        records.append(record)
        columns = manifest.features * sections(propagation) * (1 + len(learner.parts))
        shape = Shape(manifest.nodes, manifest.entries, columns, len(task.outputs))
        start = time.monotonic()
        if trials and not len(learner.sample):
            record["skipped"] = "no validation examples"
        elif (
            trials
            and config.library_bytes + config.working_bytes(shape) > context.budget.available_bytes
        ):
            record["skipped"] = "memory"
        elif trials and start + unit * _cost(propagation) > deadline:
            record["skipped"] = "time budget"
        else:
            trials.append(_try(learner, config, record))
            record["seconds"] = time.monotonic() - start
            unit = record["seconds"] / _cost(propagation)
    chosen = _simplest(trials, task, asked.spec.seed)
    named = {key: chosen.record[key] for key in ("type", "filter", "hops")}
    training = chosen.fit.training | {"chosen": named, "tried": records}
    spec = chosen.config.spec.model_copy(update={"time_budget": asked.spec.time_budget})
    return replace(chosen.config, spec=spec), replace(chosen.fit, training=training)


def _config(
    asked: TrainingConfig, model_type: str, options: dict[str, Any], grouped: bool
) -> TrainingConfig:
    """The user's other options, such as --direction and --l2, hold for every candidate."""
    given = asked.propagation.model_dump(exclude_unset=True)
    spec = asked.spec.model_dump(exclude_unset=True, exclude={"time_budget"})
    model = ModelSpec(**spec | {"type": model_type})
    return with_defaults(PropagationSpec(**given | options), model, "tables", grouped)


def _cost(propagation: PropagationSpec) -> float:
    """Roughly, a fit costs two hops for each time that it has the columns of X."""
    return propagation.hops + 2 * sections(propagation)


def _try(learner: Learner, config: TrainingConfig, record: dict[str, Any]) -> _Trial:
    task, sample = learner.examples.task, learner.sample
    # Arrays that have been mapped mustn't come back under one name with other values.
    own = f"auto/{'-'.join(map(str, record.values()))}"
    fit, _ = learner.fit(config, own)
    learner.context.store.files.remove(f"{learner.scratch}/{own}")
    assert fit.validation is not None
    logits, targets = fit.validation, sample.targets
    example_metrics, losses = (
        task.example_metrics(logits, targets),
        task.calibrated_losses(logits, targets),
    )
    record["l2"] = fit.training["l2"]
    if len(sample):
        record |= {"score": task.score(example_metrics), "loss": float(losses.mean())}
    return _Trial(config, fit, example_metrics, losses, record)


def _simplest(trials: list[_Trial], task: Task, seed: int) -> _Trial:
    """The first that is within one standard error of the best score, and of that model's loss.

    Errors are those of the paired differences. The loss sees gains that a count of hits misses.
    """
    if len(trials) == 1:
        return trials[0]
    best = max(trials, key=lambda trial: (trial.record["score"], -trial.record["loss"]))
    count = len(best.losses)

    def is_noise(trial: _Trial) -> bool:
        rng = np.random.default_rng(seed)
        draws = (rng.integers(count, size=count) for _ in range(RESAMPLES))
        gaps = [
            task.score(best.example_metrics[draw]) - task.score(trial.example_metrics[draw])
            for draw in draws
        ]
        worse = trial.losses - best.losses
        behind = best.record["score"] - trial.record["score"]
        return bool(behind <= np.std(gaps) and worse.mean() <= worse.std() / np.sqrt(count))

    return next(filter(is_noise, trials))
