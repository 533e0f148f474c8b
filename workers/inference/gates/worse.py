"""The check `worse`: both versions, measured on the validation rows that both have."""

import math
from dataclasses import replace

import numpy as np

from hopline._arrays import Floats
from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.arrays.patches import places_in
from hopline.storage.manifests import Check
from hopline.storage.models.training import SplitMetrics
from hopline.workers.inference.diff.predictions import Version
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.inference.gates.closed_leaks import closed_leaks, same_labels
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.models.examples import SplitExamples, choose_examples
from hopline.workers.models.fitted_rows import FittedRows
from hopline.workers.models.tasks import TASKS, decoder_of, predictions_of
from hopline.workers.models.tasks.base import Task

LEAST_ROWS = 20
_METRICS = {"roc_auc": "roc_auc", "accuracy": "macro_f1", "micro_f1": "micro_f1_top_k", "r2": "r2"}
"""The first that both versions have decides. The figure beside it must fall too, as it doesn't
where class weights or a threshold give the first up on purpose."""
_ALIKE = 0.02
_MOST_VALUES = 1 << 21
_MOST_COMPUTED = 10_000


def check_worse(kind: InferenceKind, old: Version, new: Version, same_weights: bool) -> Check:
    """Where the live score is no bar, for a closed leak or too few common rows, chance is."""
    if own := kind.own_worse(old.model, new.model):
        return own
    check = _check_scores(kind, old, new, same_weights)
    compared = check.value is not None
    if compared and check.passed:
        return check
    leak = None if same_weights else next(closed_leaks(kind, old.model, new.model), None)
    if compared and not leak:
        return check
    # A leak may have been all that foretold the labels, but closing it doesn't change them.
    if (fall := _fall_to_chance(old, new)) and not (leak and same_labels(old.model, new.model)):
        return fall
    if not compared:
        return check
    detail = f"{check.detail} That is no bar, as a leak may have raised it: it was fitted {leak}."
    return check.model_copy(update={"passed": True, "detail": detail})


def _fall_to_chance(old: Version, new: Version) -> Check | None:
    """By the figures of each version on its own validation rows."""
    before, after = (one.manifest.metrics.get("val") for one in (old, new))
    check = _compared(old, new, before, after)
    if check.passed or not (after and (chance := TASKS[new.manifest.task].baseline(new.manifest))):
        return None
    score, low = after.figures[chance.metric], after.intervals[chance.metric][0]
    # One fit in forty on random labels would clear its 95% interval, so the margin is twice that.
    if low is not None and score - 2 * (score - low) > chance.score:
        return None
    detail = f"{check.detail} The new version is not clearly better than {chance.answer}."
    return check.model_copy(update={"detail": detail})


def _check_scores(kind: InferenceKind, old: Version, new: Version, same_weights: bool) -> Check:
    before, after = (one.manifest.metrics.get("val") for one in (old, new))
    recorded = _compared(old, new, before, after)
    if not same_weights and any(one.manifest.options.get("refit") for one in (old, new)):
        return recorded  # the stored answers have learnt those labels, and the first fit had not
    # On most days the rows and the score hardly change, and finding the common rows is dear.
    alike = same_weights and before and after and abs(after.nodes / before.nodes - 1) <= _ALIKE
    if alike and recorded.value is not None and recorded.value <= recorded.limit / 2:
        return recorded
    return _compared(old, new, *_on_common_rows(kind, old, new))


def _compared(
    old: Version, new: Version, before: SplitMetrics | None, after: SplitMetrics | None
) -> Check:
    metric = before and after and _metric(old, new, before, after)
    if not (before and after and metric) or min(before.nodes, after.nodes) < LEAST_ROWS:
        detail = "The versions share too few labelled validation rows to compare their scores."
        return Check(name="worse", value=None, limit=0, passed=True, detail=detail)
    was, now = before.figures, after.figures
    noise = math.hypot(
        was[metric] - before.intervals[metric][0], after.intervals[metric][1] - now[metric]
    )
    fall, other = was[metric] - now[metric], _METRICS[metric]
    passed = not (fall > noise + 1e-6 and was[other] - now[other] > noise / 2)
    detail = (
        f"The {metric} is {now[metric]:.3f} on {after.nodes:,} validation rows; version "
        f"{old.manifest.version} has {was[metric]:.3f}."
    )
    return Check(name="worse", value=fall, limit=noise, passed=passed, detail=detail)


def _metric(old: Version, new: Version, before: SplitMetrics, after: SplitMetrics) -> str | None:
    first, second = old.manifest, new.manifest
    names = [name for name in _METRICS if name in before.intervals and name in after.intervals]
    if len(first.classes) == len(second.classes) == 2 and first.task == "classification":
        names = [name for name in names if name == "roc_auc"]  # accuracy follows the threshold
    elif first.positive != second.positive:
        names = [name for name in names if name != "roc_auc"]
    return next((n for n in names if None not in before.intervals[n] + after.intervals[n]), None)


def _on_common_rows(kind: InferenceKind, old: Version, new: Version) -> list[SplitMetrics | None]:
    """Each by its own labels. Values are on the scale that the new version was fitted on."""
    log_target = bool(new.manifest.options.get("log_target"))
    try:
        old_task, before = _validation(old, log_target)
    except InputError:  # its labels are negative, and have no logarithm
        return [None, None]
    before = before.take(sample_rows(len(before)))
    before = before.take(slice(None, None, len(before) * new.width // _MOST_VALUES + 1))
    new_task, after = _validation(new, log_target)
    some = after.take(slice(None, None, len(after) // _MOST_COMPUTED + 1))
    same_classes = old.manifest.classes == new.manifest.classes
    if (
        same_classes
        and (values := kind.answers_on_examples(old.model, new.model, some.rows)) is not None
    ):
        return [
            _measure(old, new_task, some, log_target, values),
            _measure(new, new_task, some, log_target),
        ]
    old_ids, new_ids = (
        one.model.as_labelled().graph().ids() if one.manifest.backtest else one.ids
        for one in (old, new)
    )
    rows = np.concatenate([*map(new_ids.find, old_ids.batches(before.rows))])
    places = places_in(after.rows, rows)
    if (places >= 0).sum() < LEAST_ROWS:
        return [None, None]
    return [
        _measure(old, old_task, before.take(places >= 0), log_target),
        _measure(new, new_task, after.take(places[places >= 0].astype(np.int64)), log_target),
    ]


def _validation(version: Version, log_target: bool) -> tuple[Task, SplitExamples]:
    spec = ModelSpec(**version.manifest.options).model_copy(update={"log_target": log_target})
    model, manifest = version.model, version.manifest
    fitted = FittedRows.load(model.files, manifest.data)
    examples = choose_examples(model.as_labelled().graph(), spec, manifest.classes, fitted)
    return examples.task, examples.val


def _measure(
    version: Version, task: Task, val: SplitExamples, log_target: bool, values: Floats | None = None
) -> SplitMetrics:
    decoder = replace(decoder_of(version.manifest), log_target=log_target)
    if values is None:
        values = predictions_of(version.model.as_labelled()).read(val.rows)
    logits = decoder.logits_of(values.clip(0) if log_target else values)
    evidence = task.evidence(logits, val.targets, decoder.threshold)
    return SplitMetrics(nodes=len(val), **task.metrics(evidence))
