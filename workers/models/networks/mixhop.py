"""MixHop (Abu-El-Haija et al., 2019): two layers that each set hops 0 to K side by side.

The logits are a mean of the second layer's hops, with a weight for each that is learnt.
"""

import torch
from torch import Tensor

from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks import whole_graph
from hopline.workers.models.networks.layers import MixHopLayer
from hopline.workers.models.networks.sparse import Features, Sparse


class _MeanOfHops(torch.nn.Module):
    def __init__(self, hops: int) -> None:
        super().__init__()
        self.shares = torch.nn.Parameter(torch.zeros(hops))

    def forward(self, rows: Tensor) -> Tensor:
        hops = rows.unflatten(1, (len(self.shares), -1))  # type: ignore[no-untyped-call]
        return torch.sum(hops * self.shares.softmax(0)[:, None], 1)

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {"shares": self.shares}


class MixHopNetwork(whole_graph.WholeNetwork):
    def __init__(self, model_input: ModelInput) -> None:
        each, hops = model_input.spec.hidden, model_input.propagation.hops
        assert each
        first = MixHopLayer(model_input.features.shape[1], each, hops)
        second = MixHopLayer(each * (hops + 1), model_input.outputs, hops)
        super().__init__(model_input, [first, second, _MeanOfHops(hops + 1)])

    def forward(self, x: Features, s: Sparse) -> Tensor:
        first, second, mean = self.layers
        logits: Tensor = mean(second(self.drop(first(self.drop(x), s).relu_()), s))
        return logits
