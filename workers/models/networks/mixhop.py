"""MixHop (Abu-El-Haija et al., 2019): two layers that each set hops 0 to K side by side.

The logits are a mean of the second layer's parts, with a weight for each that is learnt.
"""

from functools import partial

import torch
from torch import Tensor

from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks import whole_graph
from hopline.workers.models.networks.layers import MixHopLayer
from hopline.workers.models.networks.sparse import Features, Sparse


class _MeanOfParts(torch.nn.Module):
    def __init__(self, parts: int) -> None:
        super().__init__()
        self.shares = torch.nn.Parameter(torch.zeros(parts))

    def forward(self, rows: Tensor) -> Tensor:
        parts = rows.unflatten(1, (len(self.shares), -1))  # type: ignore[no-untyped-call]
        return torch.sum(parts * self.shares.softmax(0)[:, None], 1)

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {"shares": self.shares}


class MixHop(whole_graph.WholeNetwork):
    def __init__(self, model_input: ModelInput) -> None:
        each, hops = model_input.spec.hidden, model_input.propagation.hops
        assert each
        first = MixHopLayer(model_input.features.shape[1], each, hops)
        second = MixHopLayer(each * (hops + 1), model_input.outputs, hops)
        super().__init__(model_input, [first, second, _MeanOfParts(hops + 1)])

    def forward(self, x: Features, s: Sparse) -> Tensor:
        first, second, mean = self.layers
        logits: Tensor = mean(second(self.drop(first(self.drop(x), s).relu_()), s))
        return logits


fit, predict = partial(whole_graph.fit, MixHop), partial(whole_graph.predict, MixHop)
