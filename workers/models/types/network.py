"""What the types of graph network share. Their memory is arithmetic fitted to measured peaks."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.models.types.mlp import require_adam
from hopline.workers.propagate.plan import hop_bytes
from hopline.workers.runtime.libraries import PYG, TORCH, TORCH_OPTIMIZERS, Library

ADAM = {"optimizer": "adam", "l2": None, "learning_rate": 0.01, "dropout": 0.5}
MINIBATCHES = ADAM | {"epochs": 200, "patience": None}
WEIGHT_BYTES = 28
"""For each weight: itself, its gradient, Adam's two moments, and copies."""


class GraphNetwork(ModelType):
    """Its defaults are the settings of its paper."""

    precomputed = False
    fixed_options: tuple[str, ...] = ("filter", "alpha")
    """The options of propagation that are part of what the network is."""

    def check(self, config: TrainingConfig) -> None:
        propagation, name = config.propagation, config.spec.type
        require_adam(config.spec)
        usual = PropagationSpec(**self.propagation_defaults)
        for option in sorted(self.fixed_options):
            if getattr(propagation, option) != getattr(usual, option):
                raise InputError(
                    f"{name} can't change its --{option.replace('_', '-')}. Leave it out, or use "
                    "--model sgc."
                )
        if propagation.hops == 0:
            raise InputError(f"{name} needs at least one hop. For none, use --model mlp.")
        if propagation.direction == "both":
            raise InputError(
                f"{name} gathers in one direction. Give --direction in or out, or use --model sgc."
            )

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [TORCH, TORCH_OPTIMIZERS, PYG]


def whole_graph_bytes(
    shape: Shape, spec: ModelSpec, weights: int, node_bytes: int, entry_bytes: int = 0
) -> int:
    """X is counted as dense, and again for its dropout. --inductive holds a second graph."""
    entries, x = shape.edges + shape.nodes, 4 * shape.nodes * shape.columns
    graphs = _graphs_held(spec) * (x + 24 * entries + 32 * shape.nodes)
    passing = x + node_bytes * shape.nodes + entry_bytes * entries
    scoring = scoring_bytes(shape.nodes, shape.columns, shape.outputs)
    return WEIGHT_BYTES * weights + graphs + max(passing, scoring)


def minibatch_bytes(
    shape: Shape, spec: ModelSpec, reached: int, fanout: int, terms: int = 1
) -> int:
    """A batch reaches so many nodes, which each draw `fanout` more. A layer has `terms` weights."""
    assert spec.hidden
    width = max(spec.hidden, shape.outputs)
    row = 16 * (terms * shape.columns + 2 * width) + 64 * fanout
    training = min(reached, shape.nodes) * row + 12 * shape.nodes * _graphs_held(spec)
    weights = WEIGHT_BYTES * terms * spec.hidden * (shape.columns + shape.outputs)
    scoring = scoring_bytes(shape.nodes, max(shape.columns, terms * width), terms * width)
    return weights + max(training, scoring, hop_bytes(shape.nodes, width))


def _graphs_held(spec: ModelSpec) -> int:
    return 2 if spec.inductive else 1
