"""Warnings about a model that is poor. They go by the validation split, never by the test split."""

from collections.abc import Iterator

from hopline.storage.manifests import ModelManifest
from hopline.workers.models.tasks import TASKS
from hopline.workers.tables.bad_values import quote


def with_warnings(manifest: ModelManifest) -> ModelManifest:
    found = [*_against_a_constant(manifest), *_smoothing(manifest)]
    return manifest.model_copy(update={"warnings": found})


def _against_a_constant(manifest: ModelManifest) -> Iterator[str]:
    """A figure beats that of a constant answer only if its whole 95% interval does."""
    if not (val := manifest.metrics.get("val")):
        return
    if manifest.metric not in val.figures:
        yield (
            f"All of the validation examples, or none, are {quote(manifest.positive or '')}, so "
            f"they have no {manifest.metric}, and their score is the accuracy. Check the split."
        )
        return
    task = TASKS[manifest.task]
    if not (baseline := task.baseline(manifest)):
        return
    metric, constant, level = baseline
    if val.intervals[metric][0] <= level:
        other = "" if manifest.type == "auto" else ", or try --model auto"
        yield (
            f"On {val.nodes:,} validation examples, the model is no better than {constant}, "
            f"beyond noise: its {metric} is {val.figures[metric]:.3f}, against {level:.3f}. "
            f"Check the labels and the columns{other}."
        )
    elif advice := task.advice(manifest):
        yield advice


def _smoothing(manifest: ModelManifest) -> Iterator[str]:
    scores = manifest.training.smoothing
    if scores and scores.after < scores.before:
        yield (
            f"Correct and Smooth lowered the validation {manifest.metric} from "
            f"{scores.before:.3f} to {scores.after:.3f}. Leave --correct-and-smooth out."
        )
