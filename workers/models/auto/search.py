"""Trying the candidates in turn, and keeping what the validation split speaks for."""

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.models.training import Training
from hopline.workers.models.auto import selection
from hopline.workers.models.auto.candidates import TREES, Candidate, all_labelled, with_losses
from hopline.workers.models.auto.ensemble import Ensemble, Member
from hopline.workers.models.auto.selection import Judged
from hopline.workers.models.config import with_defaults
from hopline.workers.models.fitting import Fit
from hopline.workers.models.learning import Learner
from hopline.workers.models.model_type import Shape, TrainingConfig
from hopline.workers.models.registry import type_options
from hopline.workers.models.scoring import logits_of
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.ties import best_of
from hopline.workers.models.trees.memory import bins, share_of_columns
from hopline.workers.propagate.stage import estimate
from hopline.workers.runtime.libraries import Library, LibraryError, may_crash
from hopline.workers.runtime.progress import Prefixed
from hopline.workers.sparse.formulas import directions

LEAST_TO_DROP = 300
"""Fewer validation examples can't tell which candidates to drop."""
RACE_FROM, RACE_ROWS = 30_000, 6_000
"""From so many training rows, the candidates are first fitted to about so many."""
_LEAST_RARE = 50
"""A sample with fewer of some class can't tell the candidates apart."""
_OUTCOME = {"l2", "seconds", "score", "loss"}
FREE_SECONDS, WORK_FACTOR = 45, 3
"""Unless --time-budget is given, the work may come to so many seconds, or to so many times that
of the essential candidates."""
_SIMPLICITY = {"mlp": 1, "sign": 1, "trees": 2}
"""A linear head, which has 0, is the simplest."""
_GATHER, _WRITE = 1.5e-10, 3e-9
"""For one value: to add it along one edge, and to store it and read it back."""
_LINEAR, _LINEAR_OUTPUT = 1.2e-7, 2e-9
_HIDDEN = 6e-7
_TREE_ROW, _TREE_BIN = 1.5e-6, 2e-5
"""For one value of the training rows, or one bin of the histograms, over a whole fit."""


@dataclass(frozen=True)
class _Trial:
    candidate: Candidate
    config: TrainingConfig
    fit: Fit
    temperature: float
    judged: Judged
    record: dict[str, Any]
    """Its entry in `training.tried`."""


def choose(learner: Learner, asked: TrainingConfig) -> tuple[TrainingConfig, Fit]:
    """The fit's `training` has every candidate: what it scored, or why it wasn't tried."""
    task, candidates = learner.examples.task, learner.kind.auto_candidates(learner.whole.graph)
    if asked.spec.loss != "squared":
        candidates = [one for one in candidates if one.type == "trees"] or [TREES.always()]
    elif "loss" not in asked.spec.model_fields_set and (loss := task.suited_loss()):
        candidates = with_losses(candidates, loss)
        # Like squared error it asks for the mean, and it doesn't let a few large amounts decide.
        task = task.with_loss(loss) if loss == "tweedie" else task
    if asked.spec.unit_rows or "unit_rows" in asked.spec.model_fields_set:
        candidates = [one for one in candidates if "unit_rows" not in one.options]
    if asked.spec.label_features:
        candidates = all_labelled(candidates)
    search, first = _Search(learner, asked, task), _race(learner, asked, task, candidates)
    records = [first.get(place) or search.consider(one) for place, one in enumerate(candidates)]
    config, fit = search.result()
    propagation = config.propagation
    chosen = {"type": config.spec.type, "filter": propagation.filter, "hops": propagation.hops}
    spec = config.spec.model_copy(update={"time_budget": asked.spec.time_budget})
    return (
        replace(config, spec=spec, loaded=search.loaded),
        replace(fit, training=fit.training | Training(chosen=chosen, tried=records)),
    )


def _race(
    learner: Learner, asked: TrainingConfig, task: Task, candidates: list[Candidate]
) -> dict[int, dict[str, Any]]:
    """By their places, the records of the candidates that a sample of the training rows rules out.

    A sample favours simple models, so the best of each type goes on, beside those that it keeps.
    """
    from_sample = asked.model_type.chooses_features and len(learner.sample) >= LEAST_TO_DROP
    if not from_sample or len(learner.train.train) < RACE_FROM:
        return {}
    few = learner.train.train.take(slice(None, None, len(learner.train.train) // RACE_ROWS))
    if len(task.outputs) > 1 and task.stratified and np.bincount(few.targets).min() < _LEAST_RARE:
        return {}
    view = replace(learner.train, train=few)
    race = _Search(replace(learner, train=view, val=view), asked, task)
    records = [race.consider(one) for one in candidates]
    race.share_out()
    scored = [one for one in records if "loss" in one]
    lost = {"skipped": "scored worse on a sample"}
    best = [
        best_of((one for one in scored if one["type"] == name), lambda one: (one["loss"],))
        for name in {one["type"] for one in scored}
    ]
    return {
        place: {name: one[name] for name in one if name not in _OUTCOME} | lost
        for place, one in enumerate(records)
        if "loss" in one and "share" not in one and one not in best
    }


class _Search:
    def __init__(self, learner: Learner, asked: TrainingConfig, task: Task) -> None:
        self._learner, self._asked, self._task = learner, asked, task
        self._kind = learner.kind
        self._deadline = time.monotonic() + (asked.spec.time_budget or 0)
        self._trials: list[_Trial] = []
        self._dropped: list[Candidate] = []
        self._work = self._essential_work = self._seconds = 0.0
        self.loaded: frozenset[Library] = asked.loaded

    def consider(self, candidate: Candidate) -> dict[str, Any]:
        """Train it, unless there is a reason not to, and give its record."""
        record = {"type": candidate.type, **self._described(candidate), **candidate.options}
        if "loss" in record:  # which is the name of its validation loss here
            record["fitted_by"] = record.pop("loss")
        try:
            config = self._config(candidate)
            shape = self._learner.shape(config)
            seconds = self._estimate(config, shape)
            if self._trials and (reason := self._why_not(candidate, config, shape, seconds)):
                return record | {"skipped": reason}
            start, self.loaded = time.monotonic(), config.libraries
            trial = self._try(candidate, config, record)
        except InputError as error:
            # A model that is much worse for want of a library would pass for the best there is.
            if not self._trials or (candidate.essential and isinstance(error, LibraryError)):
                raise
            return record | {"skipped": str(error)}
        record |= {"l2": trial.fit.training.l2, "seconds": time.monotonic() - start}
        self._trials.append(trial)
        self._work, self._seconds = self._work + seconds, self._seconds + record["seconds"]
        self._essential_work += seconds if candidate.essential else 0
        if len(self._learner.sample):
            record |= {"score": trial.judged.score, "loss": float(trial.judged.losses.mean())}
        return record

    def share_out(self) -> list[_Trial]:
        """The trials that are kept. Each has its share in its record."""
        trials = {trial.judged: trial for trial in sorted(self._trials, key=_complexity)}
        linear = {judged for judged, trial in trials.items() if not _complexity(trial)[0]}
        targets, seed = self._learner.sample.targets, self._asked.spec.seed
        shares = selection.keep(list(trials), linear, self._task, targets, seed)
        # The first member stands for the model, which stores its labels if that one reads them.
        kept = sorted(map(trials.__getitem__, shares), key=lambda t: -t.config.spec.label_features)
        for trial in kept:
            trial.record["share"] = shares[trial.judged]
        return kept

    def result(self) -> tuple[TrainingConfig, Fit]:
        """The one model that is kept, or an ensemble of a few."""
        kept, graph = self.share_out(), self._learner.whole.graph
        self._learner.cache.keep_only(graph, [trial.config for trial in kept])
        if len(kept) == 1:
            return kept[0].config, kept[0].fit
        members = []
        for place, trial in enumerate(kept):
            effective = self._kind.effective(trial.config.propagation, graph.manifest)
            config, share = replace(trial.config, propagation=effective), trial.record["share"]
            members.append(Member(config, share, trial.temperature, f"member{place}-"))
        ensemble = Ensemble(members)
        return ensemble.config, ensemble.joined([trial.fit for trial in kept])

    def _described(self, candidate: Candidate) -> dict[str, Any]:
        defaults = self._kind.model_type(candidate.type).propagation_defaults
        given = self._asked.propagation.model_dump(exclude_unset=True)
        options = {**defaults, **given, **candidate.propagation}
        return PropagationSpec(**options).model_dump(include={"filter", "hops"})

    def _config(self, candidate: Candidate) -> TrainingConfig:
        """The user's options, such as --direction and --l2, hold wherever they have a use."""
        asked, manifest = self._asked, self._learner.whole.graph.manifest
        unused = type_options() - self._kind.model_type(candidate.type).defaults.keys()
        # The default of --unit-rows is already suited to the graph, so it is passed on too.
        passed_on = asked.spec.model_fields_set | {"unit_rows"}
        options = asked.spec.model_dump(include=passed_on, exclude=unused)
        given = asked.propagation.model_dump(exclude_unset=True)
        config = with_defaults(
            self._kind,
            PropagationSpec(**given | dict(candidate.propagation)),
            ModelSpec(**options | {"type": candidate.type, **candidate.options}),
            manifest.grouped,
        )
        return replace(config, loaded=self.loaded)

    def _estimate(self, config: TrainingConfig, shape: Shape) -> float:
        """Roughly what a candidate costs, in seconds of one core, from the sizes alone.

        Unlike a clock, it gives the same choice on every machine and under any load.
        """
        learner, manifest = self._learner, self._learner.whole.graph.manifest
        seconds = _fit_seconds(config, len(learner.train.train), shape.columns, shape.outputs)
        if config.features_key in (trial.config.features_key for trial in self._trials):
            return seconds
        source = Shape(manifest.nodes, manifest.entries, manifest.features, shape.outputs)
        # Paths over linked tables come with a projection of their own.
        projected = estimate(learner.context, self._kind, learner.whole.graph, config.propagation)
        own = projected.get("cpu_seconds", _feature_seconds(config, source, shape.columns))
        return seconds + float(own)

    def _why_not(
        self, candidate: Candidate, config: TrainingConfig, shape: Shape, seconds: float
    ) -> str | None:
        learner, given = self._learner, self._asked.spec.model_fields_set
        if not len(learner.sample):
            return "no validation examples"
        if len(learner.train.train) < candidate.least_rows:
            return "too few training examples"
        if len(learner.sample) >= LEAST_TO_DROP and self._is_hopeless(candidate):
            self._dropped.append(candidate)
            return "similar models scored worse"
        if may_crash([library.module for library in config.libraries]):
            return "torch beside LightGBM on macOS"
        minimum_bytes = config.library_bytes + config.working_bytes(shape)
        if minimum_bytes > learner.context.budget.available_bytes:
            return "memory"
        limited = not candidate.essential and "time_budget" not in given
        if limited and self._work + seconds > max(FREE_SECONDS, WORK_FACTOR * self._essential_work):
            return "too much work"
        # A small first fit is mostly start-up, which says nothing of the machine's pace.
        pace = min(self._seconds / self._work, 3)
        return "time budget" if time.monotonic() + pace * seconds > self._deadline else None

    def _is_hopeless(self, candidate: Candidate) -> bool:
        everyone = [trial.judged for trial in self._trials]
        behind = [trial.candidate for trial in self._trials if trial.judged.is_behind(everyone)]
        return bool(candidate.follows) and all(
            other in behind or other in self._dropped for other in candidate.follows
        )

    def _try(self, candidate: Candidate, config: TrainingConfig, record: dict[str, Any]) -> _Trial:
        learner, task, targets = self._learner, self._task, self._learner.sample.targets
        progress = Prefixed(learner.context.progress, candidate.type)
        named = replace(learner, context=replace(learner.context, progress=progress))
        fit, model_input = named.fit(config)
        if fit.validation is None:
            outputs = config.model_type.predict(model_input, fit.weights)
            fit = replace(fit, validation=logits_of(outputs, learner.sample.rows))
        assert fit.validation is not None
        temperature = task.temperature(fit.validation, targets)
        judged = Judged.of(task, fit.validation / temperature, targets)
        kept = fit.validation, judged.logits, judged.example_metrics, judged.losses
        held = sum(one.nbytes for one in kept) + sum(one.nbytes for one in fit.weights.values())
        self._learner = replace(learner, context=learner.context.holding(held))
        return _Trial(candidate, config, fit, temperature, judged, record)


def _complexity(trial: _Trial) -> tuple[int, bool]:
    return _SIMPLICITY.get(trial.candidate.type, 0), trial.config.spec.label_features


def _feature_seconds(config: TrainingConfig, source: Shape, columns: int) -> float:
    hops = config.propagation.hops * len(directions(config.propagation))
    return _GATHER * hops * source.edges * source.columns + _WRITE * source.nodes * columns


def _fit_seconds(config: TrainingConfig, rows: int, columns: int, outputs: int) -> float:
    if "leaves" in config.model_type.defaults:
        seen = columns * share_of_columns(columns) * (1 if outputs == 2 else outputs)
        return seen * (_TREE_ROW * rows + _TREE_BIN * bins(columns))
    if "hidden" in config.model_type.defaults:
        return _HIDDEN * rows * columns
    return (_LINEAR + _LINEAR_OUTPUT * outputs) * rows * columns
