"""The options that a model ends up with: those given, over the defaults of its type."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast

from hopline.errors import InputError
from hopline.specs.base import Spec
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.graph import Graph
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.models.registry import type_options
from hopline.workers.models.tasks import ALL_TASKS, TASKS
from hopline.workers.sparse.formulas import is_linear

S = TypeVar("S", bound=Spec)

_TASK_OPTIONS = {name for task in ALL_TASKS.values() for name in task.options}


def with_defaults(
    kind: TrainKind, propagation: PropagationSpec, spec: ModelSpec, grouped: bool
) -> TrainingConfig:
    """Fill in the model's defaults, and refuse options that it would ignore in silence."""
    if spec.task not in TASKS:
        raise InputError(
            f"--task {spec.task} needs a table of --edges that is read for it. Give both to "
            "hopline run, or to hopline ingest."
        )
    model_type = kind.model_type(spec.type)
    given = spec.model_dump(exclude_defaults=True).keys()
    for option in sorted(given & type_options() - model_type.defaults.keys()):
        raise _unused(spec.type, option, "--model")
    for option in sorted(given & _TASK_OPTIONS - TASKS[spec.task].options):
        raise _unused(spec.task, option, "--task")
    _check_groups(model_type, spec, grouped)
    defaults = dict(model_type.propagation_defaults)
    if defaults.get("hops") == 0 and "filter" in propagation.model_fields_set:
        del defaults["hops"]  # a filter of no hops would be no filter
    config = TrainingConfig(
        model_type,
        _filled(propagation, defaults, propagation.model_fields_set),
        # To auto, naming the default loss is not the same as naming none.
        _filled(spec, model_type.defaults, {*given, *{"loss"} & spec.model_fields_set}),
    )
    if not model_type.precomputed and (spec.label_features or not is_linear(config.propagation)):
        option = "--label-features" if spec.label_features else "--filter statistics"
        raise InputError(
            f"{spec.type} on {kind.noun} reads no feature set, so it has no use for {option}. "
            "Leave it out, or change --model."
        )
    model_type.check(config)
    _check_kind(kind, config)
    return config.without_idle_direction().without_idle_precision()


def suited(kind: TrainKind, config: TrainingConfig, graph: Graph) -> TrainingConfig:
    """Fill in the default that depends on the graph's features."""
    spec = config.spec
    if spec.unit_rows is not None or "unit_rows" not in config.model_type.defaults:
        return config
    random = kind.has_random_features(graph)
    return replace(config, spec=_filled(spec, {"unit_rows": random}, spec.model_fields_set))


def _check_kind(kind: TrainKind, config: TrainingConfig) -> None:
    if config.spec.inductive and config.model_type.needs_subgraphs and not kind.subgraphs:
        raise InputError(f"--inductive can't be used on {kind.noun}. Leave it out.")
    if config.spec.correct_and_smooth and not kind.stores_edges:
        raise InputError(f"--correct-and-smooth can't be used on {kind.noun}. Leave it out.")


def _check_groups(model_type: ModelType, spec: ModelSpec, grouped: bool) -> None:
    if spec.pooling and not grouped:
        raise InputError("--pooling needs groups. Ingest with --group-column, or leave it out.")
    if grouped and spec.correct_and_smooth:
        raise InputError("Groups have no edges to smooth over. Leave --correct-and-smooth out.")
    if grouped and not model_type.precomputed:
        raise InputError(
            f"{spec.type} can't pool groups. Use a model on propagated features, such as sgc."
        )


def _filled(spec: S, defaults: Mapping[str, Any], given: set[str]) -> S:
    values = dict(spec) | {name: value for name, value in defaults.items() if name not in given}
    return cast(S, type(spec).model_construct(set(given), **values))


def _unused(user: str, option: str, choice: str) -> InputError:
    flag = "--" + option.replace("_", "-")
    return InputError(f"{user} has no use for {flag}. Leave it out, or change {choice}.")
