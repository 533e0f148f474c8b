"""GAT (Veličković et al., 2018): a layer of attention for each hop, with ELU between them.

It learns its own weight for each entry of S, so the edges' weights play no part.
"""

import torch
from torch import Tensor
from torch.nn import functional

from hopline.workers.models.fitting import ModelInput
from hopline.workers.models.networks import whole_graph
from hopline.workers.models.networks.layers import AttentionLayer
from hopline.workers.models.networks.sparse import Features, Sparse


class GatNetwork(whole_graph.WholeNetwork):
    def __init__(self, model_input: ModelInput) -> None:
        spec, inner = model_input.spec, model_input.propagation.hops - 1
        assert spec.hidden and spec.heads and spec.dropout is not None
        inputs = [model_input.features.shape[1], *[spec.hidden * spec.heads] * inner]
        layers = [AttentionLayer(n, spec.hidden, spec.heads, spec.dropout) for n in inputs[:-1]]
        super().__init__(
            model_input, [*layers, AttentionLayer(inputs[-1], model_input.outputs, 1, spec.dropout)]
        )

    def edges(self, s: Sparse, rows: Tensor | slice) -> list[Tensor]:
        """For each layer, PyG's `edge_index` of the entries that have a bearing on `rows`."""
        targets, found = torch.repeat_interleave(s.indptr.diff()), list[Tensor]()
        for _ in self.layers:
            needed = torch.zeros(len(s), dtype=torch.bool, device=targets.device)
            needed[rows] = True
            kept = needed[targets]
            found.insert(0, torch.stack([s.columns[kept], targets[kept]]).long())
            rows = found[0].view(-1)
        return found

    def forward(self, x: Features, edges: list[Tensor]) -> Tensor:
        h: Tensor = self.layers[0](self.drop(x), edges[0])
        for layer, edge_index in zip(self.layers[1:], edges[1:], strict=True):
            h = layer(self.drop(functional.elu(h)), edge_index)
        return h
