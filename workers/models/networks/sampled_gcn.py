"""A two-layer GCN, S relu(S X W1 + b1) W2 + b2, trained on minibatches of sampled neighbours.

X has shape (nodes, columns), W1 (columns, hidden) and W2 (hidden, classes).
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hopline._arrays import Int32s
from hopline.workers.models.fitting import ModelInput, Outputs, Weights
from hopline.workers.models.networks.inputs import gathered
from hopline.workers.models.networks.layers import GcnLayer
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


class SampledGcnNetwork(Network):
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


class _Feed(Minibatches):
    def draw(
        self, source: Source, nodes: Int32s, rng: np.random.Generator, validating: bool
    ) -> tuple[Any, ...]:
        assert self.spec.fanout
        fanout = self.spec.fanout * (VALIDATION_FANOUT if validating else 1)
        outer, reached, _ = narrowed(source.sampler.sample(nodes, fanout, rng))
        return gathered(source.sampler.sample(reached, fanout, rng), source.features), outer


fit = partial(train_network, make=SampledGcnNetwork, feed=_Feed)


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    """Nothing is sampled."""
    w = {
        name: torch.tensor(array, device=model_input.context.device)
        for name, array in weights.items()
    }
    first = projected(model_input, model_input.features, lambda x: x, w["weight1"], "first")
    hidden = one_hop(model_input, first, model_input.propagation, "hidden")
    second = projected(
        model_input, hidden, lambda h: (h + w["bias1"]).relu_(), w["weight2"], "second"
    )
    logits = one_hop(model_input, second, model_input.propagation, "logits")
    return Outputs(logits, lambda z: z + weights["bias2"])
