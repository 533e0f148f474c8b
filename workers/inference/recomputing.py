"""After an update that reaches few nodes: their predictions alone, as a patch on the others'."""

from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from hopline._arrays import Float32s, Floats, Int32s
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model, ModelDraft
from hopline.workers.inference.kind import (
    EdgeAllowance,
    InferenceKind,
    Recomputer,
    TooManyEdgesError,
    checked_values,
    member_answerers,
)
from hopline.workers.ingest.changes import Updated
from hopline.workers.ingest.reach import Reach, Scope
from hopline.workers.models.evaluation.quality_warnings import with_warnings
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.registry import stored_config
from hopline.workers.models.scoring import metrics_of_predictions
from hopline.workers.models.stage import Trained, fitted_rows
from hopline.workers.models.tasks import decoder_of, predictions_of
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import NODE_BYTES, Need

_TASK_EDGES = 1 << 22
_BYTES_PER_EDGE = 48
"""An edge that a task touches, with all that is held for the node at its far end."""
_TASK_VALUES = 1 << 20


def recompute(
    context: Context, kind: InferenceKind, base: Model, updated: Updated
) -> tuple[Trained, int] | None:
    """The next version of `base` on the updated graph, and how many predictions that took.

    It is None where scoring every node is the only way, or the faster one.
    """
    old, graph = base.manifest, updated.graph
    on_new_graph = old.model_copy(update={"input": graph.manifest})
    if old.grouped or old.smoothed:
        return None
    if not (members := _members(kind, Model(base.files, on_new_graph))):
        return None
    directions = {member.scope.direction for member in members}
    scope = Scope(
        max(member.scope.hops for member in members),
        "both" if len(directions) > 1 else directions.pop(),
        max(member.scope.features for member in members),
    )
    reach = updated.reach(scope)
    if reach is None or (values := _predict(context, members, scope, on_new_graph, reach)) is None:
        return None
    del members
    with context.store.draft() as data:
        draft = ModelDraft(base.files, data)
        draft.copy_what_was_learnt(base)
        fitted = fitted_rows(context.store, base)
        fitted.save(base.files, data)
        draft.copy_ids(graph)
        writing = predictions_of(base).write_next(draft, graph.manifest.nodes, reach.rows, values)
        at_once = context.budget.tasks_at_once(Need(writing.task_bytes))
        context.here().run("Storing predictions", writing.tasks, at_once)
        own: dict[str, Any] = {
            "created": datetime.now(UTC),
            "version": 0,
            "job": context.job,
            "data": data,
            "base": writing.base,
            "nodes": graph.manifest.nodes,
            "feature_set": None,
            "training": old.training.inherited_from(old.version),
        }
        manifest = on_new_graph.model_copy(update=own)
        spec = stored_config(kind, manifest).spec
        metrics = metrics_of_predictions(context, Model(base.files, manifest), spec, fitted)
    measured = with_warnings(manifest.model_copy(update={"metrics": metrics}))
    return Trained(measured, None), len(reach.rows)


def _members(kind: InferenceKind, model: Model) -> list[Recomputer]:
    """Their logits add up to the model's. There are none if it can only score a whole graph."""
    found = member_answerers(kind, model)
    members: list[Recomputer] = [one for one in found if isinstance(one, Recomputer)]
    return members if len(members) == len(found) else []


def _predict(
    context: Context, members: list[Recomputer], scope: Scope, model: ModelManifest, reach: Reach
) -> Float32s | None:
    """None if the nodes' neighbourhoods turn out too large for the budget."""
    rows, outputs, nodes = reach.rows, len(model.classes), model.input.nodes
    width = max(scope.features, outputs)
    spare = context.budget.available_bytes - 2 * NODE_BYTES * nodes - 8 * len(rows) * outputs
    fixed = 4 * nodes + 64 * _TASK_VALUES
    at_once = min(context.cores, spare // (fixed + _BYTES_PER_EDGE * _TASK_EDGES // 4))
    if at_once < 1:
        return None
    most = (spare // at_once - fixed) // _BYTES_PER_EDGE
    wanted = min(most // 4, _TASK_EDGES, reach.edges.sum() / at_once + 1)
    cuts = np.flatnonzero(np.diff(reach.edges.cumsum() // wanted)) + 1
    cuts = np.union1d(cuts, np.arange(0, len(rows), max(_TASK_VALUES // width, 1)))
    task = partial(_predict_rows, members, decoder_of(model), most)
    tasks = [partial(task, some) for some in np.split(rows, cuts) if len(some)]
    try:
        found = context.here().run("Scoring what changed", tasks, at_once)
    except TooManyEdgesError:
        return None
    return np.concatenate([np.empty((0, outputs), np.float32), *found])


def _predict_rows(
    members: list[Recomputer], decoder: OutputDecoder, most: int, rows: Int32s
) -> Floats:
    with np.errstate(all="ignore"):
        terms = [member.stored_logits(rows, EdgeAllowance(most, "")) for member in members]
        return checked_values(decoder, np.sum(terms, 0), "the day's values and weights")
