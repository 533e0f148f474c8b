"""GraphSAGE (Hamilton et al., 2017): two layers of M H W + H W_own + b, with a ReLU between.

With the mean aggregator, M takes the mean of a node's neighbours. With gcn the mean takes in the
node itself, and there is no W_own.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopline._arrays import Int32s
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.fitting import ModelInput, Outputs, Weights
from hopline.workers.models.networks.fanouts import SAGE_FANOUTS
from hopline.workers.models.networks.inputs import gathered, selected
from hopline.workers.models.networks.layers import SageLayer
from hopline.workers.models.networks.loop import train_network
from hopline.workers.models.networks.minibatches import (
    VALIDATION_FANOUT,
    Minibatches,
    Source,
    one_hop,
    projected,
)
from hopline.workers.models.networks.network import Network
from hopline.workers.models.networks.sampling import narrowed
from hopline.workers.models.networks.sparse import Features, Sparse
from hopline.workers.models.tensors import TensorLayer, on_arrays
from hopline.workers.propagate.joining import join


class SageNetwork(Network):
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


def _mean(model_input: ModelInput) -> PropagationSpec:
    loops = "none" if model_input.spec.aggregator == "mean" else "fill"
    return model_input.propagation.model_copy(update={"self_loops": loops})


class _Feed(Minibatches):
    def hop(self, model_input: ModelInput) -> PropagationSpec:
        return _mean(model_input)

    def draw(
        self, source: Source, nodes: Int32s, rng: np.random.Generator, validating: bool
    ) -> tuple[Any, ...]:
        times = VALIDATION_FANOUT if validating else 1
        near, far = (times * (self.spec.fanout or usual) for usual in SAGE_FANOUTS)
        outer, reached, places = narrowed(source.sampler.sample(nodes, near, rng), nodes)
        means = gathered(source.sampler.sample(reached, far, rng), source.features)
        inputs = means, outer, torch.from_numpy(places)
        if self.spec.aggregator == "gcn":
            return inputs
        return *inputs, selected(reached, source.features)


fit = partial(train_network, make=SageNetwork, feed=_Feed)


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    """Nothing is sampled."""
    w = {
        name: torch.tensor(array, device=model_input.context.device)
        for name, array in weights.items()
    }

    def terms(source: Array, before: TensorLayer, name: str) -> Array:
        """A layer's terms side by side, which `total` adds up."""
        neighbours = projected(model_input, source, before, w[name], name)
        means = one_hop(model_input, neighbours, _mean(model_input), f"{name}-means")
        if f"{name}_own" not in w:
            return means
        own = projected(model_input, source, before, w[f"{name}_own"], f"{name}-own")
        key, (nodes, columns) = f"{model_input.scratch}/{name}-terms", own.shape
        both = create_panels(source.files, key, nodes, 2 * columns)
        join(model_input.context, [means, own], both)
        return both

    def total(rows: Tensor, bias: Tensor) -> Tensor:
        return rows.view(len(rows), rows.shape[1] // len(bias), len(bias)).sum(1).add_(bias)

    hidden = terms(model_input.features, lambda x: x, "weight1")
    logits = terms(hidden, lambda h: total(h, w["bias1"]).relu_(), "weight2")
    return Outputs(logits, on_arrays(lambda z: total(z, w["bias2"]), model_input.context.device))
