"""Warnings about a model that is poor. They go by the validation split, never by the test split."""

from collections.abc import Iterator
from typing import Any

from hopline.storage.manifests import ModelManifest
from hopline.workers.tables.bad_values import quote


def with_warnings(manifest: ModelManifest) -> ModelManifest:
    found = [*_against_a_constant(manifest), *_smoothing(manifest), *_seen_labels(manifest)]
    return manifest.model_copy(update={"warnings": found})


def _against_a_constant(manifest: ModelManifest) -> Iterator[str]:
    """A figure beats that of a constant answer only if its whole 95% interval does."""
    if not (val := manifest.metrics.get("val")):
        return
    if manifest.metric not in val:
        yield (
            f"All of the validation examples, or none, are {quote(manifest.positive or '')}, so "
            f"they have no {manifest.metric}, and their score is the accuracy. Check the split."
        )
        return
    if manifest.task == "multilabel" and "threshold" in manifest.options:
        return  # the user has given micro-F1 up, for precision or recall
    remedy = "Check the labels and the columns" + (
        "." if manifest.type == "auto" else ", or try --model auto."
    )
    metric, constant, level = _BASELINES[manifest.task](manifest, val)
    if val["intervals"][metric][0] <= level:
        yield (
            f"On {val['nodes']:,} validation examples, the model is no better than {constant}, "
            f"beyond noise: its {metric} is {val[metric]:.3f}, against {level:.3f}. {remedy}"
        )
    elif metric == "roc_auc" and _labels_add_nothing(manifest, val):
        yield (
            "The model ranks better than a guess, but its labels are no more accurate than the "
            f"commonest class: {val['accuracy']:.3f} on the validation split, against "
            f"{_commonest(val):.3f}. Give --threshold f1, or act on the ranking with hopline top."
        )


def _classification(manifest: ModelManifest, val: dict[str, Any]) -> tuple[str, str, float]:
    constant = "always the commonest class"
    if "roc_auc" in val and (len(manifest.classes) == 2 or _trades_accuracy(manifest)):
        return "roc_auc", constant, 0.5
    if _trades_accuracy(manifest):
        return "accuracy", "a guess", 1 / len(manifest.classes)
    return "accuracy", constant, _commonest(val)


def _multilabel(manifest: ModelManifest, val: dict[str, Any]) -> tuple[str, str, float]:
    sizes = sorted((label["nodes"] for label in val["per_class"].values()), reverse=True)
    total, hits, best = sum(sizes), 0, 0.0
    for given, size in enumerate(sizes, 1):
        hits += size
        best = max(best, 2 * hits / (total + given * val["nodes"]))
    return "micro_f1", "always the commonest labels", best


def _regression(manifest: ModelManifest, val: dict[str, Any]) -> tuple[str, str, float]:
    return "r2", "always the mean", 0.0


_BASELINES = {
    "classification": _classification,
    "multilabel": _multilabel,
    "regression": _regression,
}
"""For each task: a metric, an answer that needs no model, and what that answer gets."""


def _commonest(val: dict[str, Any]) -> float:
    return float(max(label["nodes"] for label in val["per_class"].values()) / val["nodes"])


def _trades_accuracy(manifest: ModelManifest) -> bool:
    """Whether the user has given accuracy up, for the sake of a rare class."""
    return manifest.threshold is not None or manifest.options.get("class_weights") == "balanced"


def _labels_add_nothing(manifest: ModelManifest, val: dict[str, Any]) -> bool:
    return not _trades_accuracy(manifest) and bool(val["accuracy"] <= _commonest(val))


def _smoothing(manifest: ModelManifest) -> Iterator[str]:
    scores = manifest.training.get("smoothing")
    if scores and scores["after"] < scores["before"]:
        yield (
            f"Correct and Smooth lowered the validation {manifest.metric} from "
            f"{scores['before']:.3f} to {scores['after']:.3f}. Leave --correct-and-smooth out."
        )


def _seen_labels(manifest: ModelManifest) -> Iterator[str]:
    measured = manifest.metrics.keys() & {"val", "test"}
    if manifest.options.get("refit") and "weights_of" in manifest.training and measured:
        yield (
            "These weights were fitted to all labels, by --refit. The val and test metrics are "
            "too high wherever those splits hold nodes that had a label then."
        )
