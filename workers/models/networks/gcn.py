"""GCN (Kipf and Welling, 2017): S relu(S X W1 + b1) W2 + b2, with a layer for each hop."""

from collections.abc import Iterable
from itertools import pairwise

from torch import Tensor

from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks import whole_graph
from hopline.workers.models.networks.layers import GcnLayer
from hopline.workers.models.networks.sparse import Features, Sparse


class GcnNetwork(whole_graph.WholeNetwork):
    def __init__(self, model_input: ModelInput) -> None:
        assert model_input.spec.hidden
        hidden = [model_input.spec.hidden] * (model_input.propagation.hops - 1)
        widths = [model_input.features.shape[1], *hidden, model_input.outputs]
        super().__init__(model_input, (GcnLayer(*sizes) for sizes in pairwise(widths)))

    def decayed(self) -> Iterable[Tensor]:
        return list(self.layers[0].parameters())

    def forward(self, x: Features, s: Sparse) -> Tensor:
        h: Tensor = self.layers[0](self.drop(x), s)
        for layer in self.layers[1:]:
            h = layer(self.drop(h.relu_()), s)
        return h
