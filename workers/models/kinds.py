"""The types of model, and the options that each ends up with."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar, cast

from hopline.errors import InputError
from hopline.specs.base import Spec
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.kind import ModelType, Shape, scoring_bytes
from hopline.workers.models.networks.kinds import KINDS as NETWORKS
from hopline.workers.models.tasks import TASKS
from hopline.workers.propagate.plan import Sizes, least_bytes
from hopline.workers.runtime.memory import MIB

S = TypeVar("S", bound=Spec)

MOST_COVARIANCE_COLUMNS = 1536
STRONG_DIRECTIONS = 256
"""For more columns, the L-BFGS preconditioner has only so many eigenvectors."""
MOST_SPANNING_ROWS = 768
"""So many training rows or fewer, if they are wide, are fitted in the space that they span."""


def _linear_bytes(shape: Shape, spec: ModelSpec) -> int:
    wide = shape.columns > MOST_COVARIANCE_COLUMNS
    covariance = 40 * (min(MOST_SPANNING_ROWS, shape.nodes) if wide else shape.columns) ** 2
    covariance += 24 * STRONG_DIRECTIONS * shape.columns * (shape.nodes >= 2 * STRONG_DIRECTIONS)
    history = 8 * 42 * shape.outputs * (shape.columns + 1)
    return max(
        covariance + history + 16 * MIB, scoring_bytes(shape.nodes, shape.columns, shape.outputs)
    )


def _mlp_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.hidden and spec.batch_size
    widths = shape.columns + shape.outputs
    batch = 16 * min(spec.batch_size, shape.nodes) * (widths + spec.hidden)
    optimisers = 80 * MIB  # torch.optim loads torch's compiler
    scoring = scoring_bytes(shape.nodes, shape.columns, shape.outputs)
    return optimisers + 24 * spec.hidden * widths + max(batch, scoring)


def _check_linear(propagation: PropagationSpec, spec: ModelSpec) -> None:
    if spec.learning_rate is not None and spec.optimizer != "adam":
        raise InputError("L-BFGS has no learning rate. Add --optimizer adam, or leave it out.")


def _check_mlp(propagation: PropagationSpec, spec: ModelSpec) -> None:
    if spec.optimizer != "adam":
        raise InputError(f"{spec.type} is trained by Adam. Leave --optimizer out.")


def _check_auto(propagation: PropagationSpec, spec: ModelSpec) -> None:
    for option in sorted({"filter", "hops"} & propagation.model_fields_set):
        raise InputError(f"auto chooses --{option}. Leave it out, or name another --model.")


_LINEAR = ModelType(
    "models.linear",
    True,
    {"optimizer": "lbfgs", "l2": None, "learning_rate": None, "epochs": None, "unit_rows": None},
    {},
    _linear_bytes,
    _check_linear,
)
_MLP = ModelType(
    "models.mlp",
    True,
    {"optimizer": "adam", "l2": 5e-4, "learning_rate": 0.01, "epochs": 200, "patience": None}
    | {"hidden": 64, "dropout": 0.5, "batch_size": 512, "unit_rows": None},
    {"hops": 0},
    _mlp_bytes,
    _check_mlp,
)

KINDS: dict[str, ModelType] = {
    "sgc": _LINEAR,
    "ssgc": replace(_LINEAR, propagation_defaults={"filter": "average", "hops": 16, "alpha": 0.05}),
    "sign": replace(_MLP, propagation_defaults={"filter": "stack", "hops": 3}),
    "linear": replace(_LINEAR, propagation_defaults={"hops": 0}),
    "mlp": _MLP,
    "auto": ModelType(
        "models.linear",
        True,
        {"time_budget": 600, "l2": None, "unit_rows": None},
        {},
        _linear_bytes,
        _check_auto,
    ),
    **NETWORKS,
}
_PER_KIND = {name for kind in KINDS.values() for name in kind.defaults}
_PER_TASK = {name for task in TASKS.values() for name in task.options}


@dataclass(frozen=True)
class TrainingConfig:
    """A type of model, with every default filled in."""

    kind: ModelType
    propagation: PropagationSpec
    spec: ModelSpec

    @property
    def propagates(self) -> bool:
        """Whether it needs a feature set."""
        ignores_graph = self.propagation.hops == self.kind.propagation_defaults.get("hops") == 0
        return self.kind.precomputed and not ignores_graph

    def working_bytes(self, shape: Shape) -> int:
        """`shape` has the columns that the model reads."""
        hop = least_bytes(Sizes(shape.nodes, 1 << 30, shape.outputs, True))
        own = self.kind.working_bytes(replace(shape, hops=self.propagation.hops), self.spec)
        return max(own, (self.kind.library_bytes + hop) * self.spec.correct_and_smooth)


def with_defaults(
    propagation: PropagationSpec, spec: ModelSpec, graph_kind: str, grouped: bool
) -> TrainingConfig:
    """Fill in the model's defaults, and refuse options that it would ignore in silence."""
    kind, given = kind_of(spec.type, graph_kind), spec.model_dump(exclude_defaults=True).keys()
    for option in sorted(given & _PER_KIND - kind.defaults.keys()):
        raise _unused(spec.type, option, "--model")
    for option in sorted(given & _PER_TASK - TASKS[spec.task].options):
        raise _unused(spec.task, option, "--task")
    _check_groups(kind, spec, grouped)
    defaults = dict(kind.propagation_defaults)
    if defaults.get("hops") == 0 and "filter" in propagation.model_fields_set:
        del defaults["hops"]  # a filter of no hops would be no filter
    propagation = _filled(propagation, defaults, propagation.model_fields_set)
    spec = _filled(spec, kind.defaults, set(given))
    kind.check(propagation, spec)
    return TrainingConfig(kind, propagation, spec)


def kind_of(model_type: str, graph_kind: str) -> ModelType:
    kinds = KINDS
    if graph_kind == "documents":
        kinds = import_module("hopline.workers.models.documents.kinds").KINDS
    if model_type not in kinds:
        raise InputError(
            f"{model_type} can't be trained on {graph_kind}. Use --model {' or '.join(kinds)}."
        )
    return kinds[model_type]


def _check_groups(kind: ModelType, spec: ModelSpec, grouped: bool) -> None:
    if spec.pooling and not grouped:
        raise InputError("--pooling needs groups. Ingest with --group-column, or leave it out.")
    if grouped and spec.correct_and_smooth:
        raise InputError("Groups have no edges to smooth over. Leave --correct-and-smooth out.")
    if grouped and not kind.precomputed:
        raise InputError(
            f"{spec.type} can't pool groups. Use a model on propagated features, such as sgc."
        )


def _filled(spec: S, defaults: Mapping[str, Any], given: set[str]) -> S:
    values = dict(spec) | {name: value for name, value in defaults.items() if name not in given}
    return cast(S, type(spec).model_construct(set(given), **values))


def _unused(user: str, option: str, choice: str) -> InputError:
    flag = "--" + option.replace("_", "-")
    return InputError(f"{user} has no use for {flag}. Leave it out, or change {choice}.")
