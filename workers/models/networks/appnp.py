"""APPNP (Gasteiger et al., 2019): the ppr filter of relu(X W1 + b1) W2 + b2."""

from collections.abc import Iterable

from torch import Tensor

from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks import whole_graph
from hopline.workers.models.networks.layers import LinearLayer, PageRankLayer
from hopline.workers.models.networks.sparse import Features, Sparse


class AppnpNetwork(whole_graph.WholeNetwork):
    paper_l2 = 5e-3

    def __init__(self, model_input: ModelInput) -> None:
        columns, hidden = model_input.features.shape[1], model_input.spec.hidden
        assert hidden
        super().__init__(
            model_input, [LinearLayer(columns, hidden), LinearLayer(hidden, model_input.outputs)]
        )
        self.spread = PageRankLayer(model_input.propagation.hops, model_input.propagation.alpha)

    def decayed(self) -> Iterable[Tensor]:
        return [self.layers[0].weight]

    def forward(self, x: Features, s: Sparse) -> Tensor:
        first, second = self.layers
        logits: Tensor = self.spread(second(self.drop(first(self.drop(x)).relu_())), s)
        return logits
