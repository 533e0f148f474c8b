"""The graph networks' options, and their memory, which is arithmetic fitted to measured peaks."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.models.networks.fanouts import FASTGCN_VALIDATION_FANOUT, SAGE_FANOUTS
from hopline.workers.models.types.linear import require_adam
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


class WholeGraphNetwork(GraphNetwork):
    """It is trained on the whole graph at once, by `networks/whole_graph.py`."""

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import whole_graph

        return whole_graph.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import whole_graph

        return whole_graph.predict(model_input, weights)


class Gcn(WholeGraphNetwork):
    defaults = ADAM | {"hidden": 16, "epochs": 1000, "patience": 30}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        hidden, columns, outputs = config.spec.hidden, shape.columns, shape.outputs
        assert hidden
        inner = hidden * (config.propagation.hops - 1)
        weights = hidden * (columns + inner + outputs) + columns * outputs
        node_bytes = 14 * inner + 16 * hidden + 24 * outputs
        return whole_graph_bytes(shape, config.spec, weights, node_bytes)


class Gat(WholeGraphNetwork):
    defaults = ADAM | {
        "hidden": 8,
        "heads": 8,
        "learning_rate": 0.005,
        "dropout": 0.6,
        "epochs": 1000,
        "patience": 100,
    }
    fixed_options = ("filter", "alpha", "normalization")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.hidden and spec.heads
        width, inner = spec.hidden * spec.heads, config.propagation.hops - 1
        weights = width * (shape.columns + inner * width + shape.outputs)
        kept = inner * (4 * width + 32 * spec.heads) + 4 * shape.outputs + 64
        node_bytes = 24 * inner * width + 16 * width + 24 * shape.outputs
        entry_bytes = kept + 14 * max(width, shape.outputs)
        return whole_graph_bytes(shape, spec, weights, node_bytes, entry_bytes)


class Appnp(WholeGraphNetwork):
    defaults = ADAM | {"hidden": 64, "epochs": 1000, "patience": 100}
    propagation_defaults = {"filter": "ppr", "hops": 10}
    fixed_options = ("filter",)

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        hidden = config.spec.hidden
        assert hidden
        weights = hidden * (shape.columns + shape.outputs)
        return whole_graph_bytes(shape, config.spec, weights, 28 * hidden + 32 * shape.outputs)


class MixHop(WholeGraphNetwork):
    defaults = ADAM | {"hidden": 20, "dropout": 0.7, "epochs": 2000, "patience": 40}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        assert config.spec.hidden
        sections = config.propagation.hops + 1
        first, second = config.spec.hidden * sections, shape.outputs * sections
        weights = first * (shape.columns + second)
        return whole_graph_bytes(shape, config.spec, weights, 28 * (first + second))


class SampledNetwork(GraphNetwork):
    """It is trained on minibatches of sampled neighbours, by `networks/sampled.py`."""

    fixed_options: tuple[str, ...] = ("filter", "alpha", "hops")

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.models.networks import sampled

        return sampled.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.networks import sampled

        return sampled.predict(model_input, weights)


class SampledGcn(SampledNetwork):
    defaults = MINIBATCHES | {"hidden": 64, "fanout": 10, "batch_size": 512}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size and spec.fanout
        return minibatch_bytes(shape, spec, spec.batch_size * (spec.fanout + 1), spec.fanout)


class Sage(SampledNetwork):
    defaults = MINIBATCHES | {
        "hidden": 128,
        "fanout": None,
        "batch_size": 512,
        "aggregator": "mean",
    }
    propagation_defaults = {"normalization": "mean"}
    fixed_options = ("filter", "alpha", "hops", "normalization", "self_loops")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size
        near, far = (spec.fanout or usual for usual in SAGE_FANOUTS)
        terms = 2 if spec.aggregator == "mean" else 1
        return minibatch_bytes(shape, spec, spec.batch_size * (near + 1), far, terms)


class FastGcn(SampledNetwork):
    defaults = MINIBATCHES | {"hidden": 128, "samples": 400, "batch_size": 256}

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        spec = config.spec
        assert spec.batch_size and spec.samples
        reached = max(spec.samples, spec.batch_size * (FASTGCN_VALIDATION_FANOUT + 1) // 2)
        entries = min(spec.batch_size * spec.samples, shape.edges) + spec.batch_size
        training = minibatch_bytes(shape, spec, reached, 1) + 64 * shape.nodes + 24 * entries
        return max(training, hop_bytes(shape.nodes, shape.columns))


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
