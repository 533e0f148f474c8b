"""The model where the user names none: auto on table columns and linked tables, and else sgc."""

from typing import TypeVar

from hopline.errors import InputError
from hopline.specs.requests import RunRequest, TrainRequest
from hopline.storage.graphs.graph import Graph
from hopline.workers.commands.budget import check_train
from hopline.workers.kinds.kind import Kind
from hopline.workers.models.config import with_defaults
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import TooLittleMemoryError

R = TypeVar("R", RunRequest, TrainRequest)

_OF_ONE_MODEL = {"type", "hops", "filter", "alpha", "normalization", "self_loops"}
_OF_ONE_MODEL |= {"optimizer", "l2", "learning_rate", "epochs"}
"""Whoever sets the filter or the optimizer has a model in mind."""
_OF_AUTO = {"time_budget", "loss"}
"""sgc would refuse these."""


def with_default_model(
    context: Context, kind: Kind, request: R, graph: Graph
) -> tuple[R, list[str]]:
    """Also gives a warning, where sgc stands in for auto."""
    if _given(request) & _OF_ONE_MODEL or not kind.defaults_to_auto(graph):
        return request, []
    auto = request.model.model_copy(update={"type": "auto"})
    try:
        config = with_defaults(kind, request.propagation, auto, graph.manifest.grouped)
        check_train(context, kind, config, graph.as_labelled())
    except TooLittleMemoryError as short:
        return request, [f"The model is sgc, though auto is usually better here. {short}"]
    except InputError:  # it refuses an option
        return request, []
    return request.model_copy(update={"model": auto}), []


def planned_config(kind: Kind, request: RunRequest) -> TrainingConfig:
    """For the checks before ingest, which alone shows what the columns are."""
    spec = request.model
    if _given(request) & _OF_AUTO and not _given(request) & _OF_ONE_MODEL:
        spec = spec.model_copy(update={"type": "auto"})
    return with_defaults(kind, request.propagation, spec, bool(request.graph.group_column))


def _given(request: RunRequest | TrainRequest) -> set[str]:
    return request.model.model_fields_set | request.propagation.model_fields_set
