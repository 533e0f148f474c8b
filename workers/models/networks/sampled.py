"""The sampled networks: batches in training, and whole layers in prediction.

The features and the edges lie in memory if they fit, and otherwise in temporary files.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from hopline._arrays import Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.networks.fanouts import FASTGCN_VALIDATION_FANOUT, SAGE_FANOUTS
from hopline.workers.models.networks.inputs import count_scale, gathered, hold, selected, targets_of
from hopline.workers.models.networks.layers import GcnLayer, SageLayer
from hopline.workers.models.networks.loop import Batch, Network, train_network
from hopline.workers.models.networks.sampling import LayerSampler, Sampler, narrowed
from hopline.workers.models.networks.sparse import Features, Sparse
from hopline.workers.models.scoring import transform
from hopline.workers.models.tensors import TensorLayer, on_arrays, torch_threads
from hopline.workers.propagate.joining import join
from hopline.workers.propagate.smoothing import smoothed
from hopline.workers.sparse.rows import Allocator

_Inputs = tuple[Any, ...]

VALIDATION_FANOUT = 2
"""Validation draws so many times the neighbours, and the same ones at every epoch."""
MOST_VALIDATED = 8192
"""More validation nodes than this would cost time, and not move the epoch that is kept."""


class _Source(NamedTuple):
    """What the batches of one graph are drawn from."""

    sampler: Sampler
    features: Features


class _Minibatches(ABC):
    """A `Feed`."""

    def __init__(self, problem: Problem, network: Network) -> None:
        model_input, examples = problem.train, problem.examples
        assert model_input.spec.batch_size
        self.spec, self._size = model_input.spec, model_input.spec.batch_size
        self._input, self._train = model_input, examples.train
        self._val = examples.val.take(slice(None, None, len(examples.val) // MOST_VALIDATED + 1))
        self.steps, self.scale = -(-len(self._train) // self._size), count_scale(model_input)
        # Propagating may use the whole budget, so it comes before anything is held.
        model_inputs = [model_input] if problem.val is model_input else [model_input, problem.val]
        rows = [self.rows(each) for each in model_inputs]
        allocator = Allocator(model_input.spare_bytes)
        self.sources = [
            _Source(
                Sampler(each.graph, _hop_of(each), allocator),
                hold(each.context, features, self.scale, allocator),
            )
            for each, features in zip(model_inputs, rows, strict=True)
        ]

    def rows(self, model_input: ModelInput) -> Array:
        """What the first layer reads."""
        return model_input.features

    @abstractmethod
    def draw(self, source: _Source, nodes: Int32s, rng: Generator, validating: bool) -> _Inputs:
        """What the network is called with, to give the logits of `nodes`."""

    def training(self, rng: Generator) -> Iterator[Batch]:
        for batch in np.array_split(rng.permutation(len(self._train)), self.steps):
            yield self._batch(self._train.take(batch), rng, False)

    def validation(self) -> Iterator[Batch]:
        rng, size = np.random.default_rng(self.spec.seed), -(-self._size // VALIDATION_FANOUT)
        for start in range(0, len(self._val), size):
            yield self._batch(self._val.take(slice(start, start + size)), rng, True)

    def _batch(self, split: SplitExamples, rng: Generator, validating: bool) -> Batch:
        inputs = self.draw(self.sources[-1 if validating else 0], split.rows, rng, validating)
        device = self._input.context.device
        return Batch(tuple(one.to(device) for one in inputs), targets_of(self._input, split))


class SampledGcnNetwork(Network):
    """A two-layer GCN: S relu(S X W1 + b1) W2 + b2.

    X has shape (nodes, columns), W1 (columns, hidden) and W2 (hidden, classes).
    """

    def __init__(self, model_input: ModelInput) -> None:
        columns, hidden = model_input.features.shape[1], model_input.spec.hidden
        assert hidden
        super().__init__(
            model_input, [GcnLayer(columns, hidden), GcnLayer(hidden, model_input.outputs)]
        )

    def forward(self, smoothed: Features, outer: Sparse) -> Tensor:
        """`smoothed` is S X for the nodes that `outer` gathers from."""
        first, second = self.layers
        logits: Tensor = second(self.drop(first(self.drop(smoothed), None).relu_()), outer)
        return logits


class _GcnFeed(_Minibatches):
    def draw(self, source: _Source, nodes: Int32s, rng: Generator, validating: bool) -> _Inputs:
        assert self.spec.fanout
        fanout = self.spec.fanout * (VALIDATION_FANOUT if validating else 1)
        outer, reached, _ = narrowed(source.sampler.sample(nodes, fanout, rng))
        return gathered(source.sampler.sample(reached, fanout, rng), source.features), outer


class _FastGcnFeed(_Minibatches):
    """FastGCN (Chen et al., 2018): the GCN's second layer has one sample for a whole batch.

    As in the paper, S X is computed once beforehand, so the first layer needs no sample.
    """

    def rows(self, model_input: ModelInput) -> Array:
        return _one_hop(model_input, model_input.features, model_input.propagation, "smoothed")

    def draw(self, source: _Source, nodes: Int32s, rng: Generator, validating: bool) -> _Inputs:
        assert self.spec.samples
        if validating:  # a batch's own sample is too noisy to judge an epoch by
            rows = source.sampler.sample(nodes, FASTGCN_VALIDATION_FANOUT, rng)
            outer, reached, _ = narrowed(rows)
        else:
            outer, reached = self._layer.sample(nodes, self.spec.samples, rng)
        return selected(reached, source.features), outer

    @cached_property
    def _layer(self) -> LayerSampler:
        return LayerSampler(self.sources[0].sampler)


class SageNetwork(Network):
    """GraphSAGE (Hamilton et al., 2017): two layers of M H W + H W_own + b, with a ReLU between.

    With the mean aggregator, M takes the mean of a node's neighbours. With gcn the mean takes in
    the node itself, and there is no W_own.
    """

    def __init__(self, model_input: ModelInput) -> None:
        columns, hidden = model_input.features.shape[1], model_input.spec.hidden
        layer = partial(SageLayer, root_weight=model_input.spec.aggregator == "mean")
        super().__init__(model_input, [layer(columns, hidden), layer(hidden, model_input.outputs)])

    def forward(
        self, means: Features, outer: Sparse, places: Tensor, own: Features | None = None
    ) -> Tensor:
        """`means` is M X and `own` is X, for the nodes reached. The batch's are at `places`."""
        first, second = self.layers
        inputs = self.drop(means), None if own is None else self.drop(own)
        hidden = self.drop(first(inputs, None).relu_())
        logits: Tensor = second((hidden, hidden.index_select(0, places)), outer)
        return logits


class _SageFeed(_Minibatches):
    def draw(self, source: _Source, nodes: Int32s, rng: Generator, validating: bool) -> _Inputs:
        times = VALIDATION_FANOUT if validating else 1
        near, far = (times * (self.spec.fanout or usual) for usual in SAGE_FANOUTS)
        outer, reached, places = narrowed(source.sampler.sample(nodes, near, rng), nodes)
        means = gathered(source.sampler.sample(reached, far, rng), source.features)
        inputs = means, outer, torch.from_numpy(places)
        if self.spec.aggregator == "gcn":
            return inputs
        return *inputs, selected(reached, source.features)


_NETWORKS: dict[str, tuple[Callable[[ModelInput], Network], type[_Minibatches]]] = {
    "sampled-gcn": (SampledGcnNetwork, _GcnFeed),
    "fastgcn": (SampledGcnNetwork, _FastGcnFeed),
    "sage": (SageNetwork, _SageFeed),
}


def fit(problem: Problem) -> Fit:
    return train_network(problem, *_NETWORKS[problem.train.spec.type])


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    """Nothing is sampled."""
    device = model_input.context.device
    w = {name: torch.tensor(array, device=device) for name, array in weights.items()}
    hop = _hop_of(model_input)

    def terms(source: Array, before: TensorLayer, name: str) -> Array:
        """A layer's terms side by side, which `total` adds up. Only sage has a second."""
        neighbours = _projected(model_input, source, before, w[name], name)
        means = _one_hop(model_input, neighbours, hop, f"{name}-means")
        if f"{name}_own" not in w:
            return means
        own = _projected(model_input, source, before, w[f"{name}_own"], f"{name}-own")
        key, (nodes, columns) = f"{model_input.scratch}/{name}-terms", own.shape
        both = create_panels(source.files, key, nodes, 2 * columns)
        join(model_input.context, [means, own], both)
        return both

    def total(rows: Tensor, bias: Tensor) -> Tensor:
        return rows.view(len(rows), rows.shape[1] // len(bias), len(bias)).sum(1).add_(bias)

    hidden = terms(model_input.features, lambda x: x, "weight1")
    logits = terms(hidden, lambda h: total(h, w["bias1"]).relu_(), "weight2")
    return Outputs(logits, on_arrays(lambda z: total(z, w["bias2"]), device))


def _hop_of(model_input: ModelInput) -> PropagationSpec:
    """How S is made. sage's aggregator says whether a node is among its own neighbours."""
    if (aggregator := model_input.spec.aggregator) is None:
        return model_input.propagation
    loops = "none" if aggregator == "mean" else "fill"
    return model_input.propagation.model_copy(update={"self_loops": loops})


def _one_hop(model_input: ModelInput, source: Array, hop: PropagationSpec, name: str) -> Array:
    once = hop.model_copy(update={"hops": 1})
    return smoothed(
        model_input.context, model_input.graph, source, once, f"{model_input.scratch}/{name}"
    )


def _projected(
    model_input: ModelInput, source: Array, layer: TensorLayer, weight: torch.Tensor, name: str
) -> Array:
    """`layer` of `source`, times `weight`. That comes before a hop, as it is the narrower."""
    key, columns = f"{model_input.scratch}/{name}", weight.shape[1]
    product = on_arrays(lambda x: layer(x) @ weight, model_input.context.device)
    with torch_threads(1):  # each block has a thread of its own
        return transform(model_input.context, source, product, columns, key)
