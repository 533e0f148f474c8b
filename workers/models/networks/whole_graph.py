"""The networks that are fitted, and predict, with all of X and all of S in memory."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hopline.storage.arrays.panels import create_panels
from hopline.workers.models.examples import SplitExamples
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.networks.inputs import count_scale, hold, targets_of
from hopline.workers.models.networks.layers import (
    AttentionLayer,
    GcnLayer,
    LinearLayer,
    MixHopLayer,
    PageRankLayer,
)
from hopline.workers.models.networks.loop import Batch, Network, train_network
from hopline.workers.models.networks.sampling import Sampler
from hopline.workers.models.networks.sparse import Features, Sparse
from hopline.workers.models.tensors import using_torch
from hopline.workers.sparse.rows import Allocator


class WholeNetwork(Network):
    """It is called with X and the edges, and gives a row for each node."""

    def edges(self, s: Sparse, rows: Tensor | slice) -> Any:
        """S in the form that it takes. Only these `rows` of its result will be read."""
        return s


class GcnNetwork(WholeNetwork):
    """GCN (Kipf and Welling, 2017): S relu(S X W1 + b1) W2 + b2, with a layer for each hop."""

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


class GatNetwork(WholeNetwork):
    """GAT (Veličković et al., 2018): a layer of attention for each hop, with ELU between them.

    It learns its own weight for each entry of S, so the edges' weights play no part.
    """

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


class AppnpNetwork(WholeNetwork):
    """APPNP (Gasteiger et al., 2019): the ppr filter of relu(X W1 + b1) W2 + b2."""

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


class _MeanOfHops(torch.nn.Module):
    def __init__(self, hops: int) -> None:
        super().__init__()
        self.shares = torch.nn.Parameter(torch.zeros(hops))

    def forward(self, rows: Tensor) -> Tensor:
        hops = rows.unflatten(1, (len(self.shares), -1))  # type: ignore[no-untyped-call]
        return torch.sum(hops * self.shares.softmax(0)[:, None], 1)

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {"shares": self.shares}


class MixHopNetwork(WholeNetwork):
    """MixHop (Abu-El-Haija et al., 2019): two layers that each set hops 0 to K side by side.

    The logits are a mean of the second layer's hops, with a weight for each that is learnt.
    """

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


NETWORKS: dict[str, Callable[[ModelInput], WholeNetwork]] = {
    "gcn": GcnNetwork,
    "gat": GatNetwork,
    "appnp": AppnpNetwork,
    "mixhop": MixHopNetwork,
}


def fit(problem: Problem) -> Fit:
    return train_network(problem, NETWORKS[problem.train.spec.type], _Feed)


def predict(model_input: ModelInput, weights: Weights) -> Outputs:
    context = model_input.context
    with using_torch(model_input):
        network = NETWORKS[model_input.spec.type](model_input).requires_grad_(False).eval()
        network.load(weights)
        edges = network.to(context.device).edges(_operator(model_input), slice(None))
        logits = network(_features(model_input, 1), edges).cpu().numpy()
    stored = create_panels(model_input.graph.files, f"{model_input.scratch}/logits", *logits.shape)
    for block in range(stored.grid[0]):
        stored.write_block(block, logits[stored.span(block)])
    return Outputs(stored)


def _features(model_input: ModelInput, scale: float) -> Features:
    allocator = Allocator(model_input.features.stored_bytes)
    x = hold(model_input.context, model_input.features, scale, allocator)
    return x.to(model_input.context.device)


def _operator(model_input: ModelInput) -> Sparse:
    manifest = model_input.graph.manifest
    sampler = Sampler(model_input.graph, model_input.propagation, Allocator(8 * manifest.entries))
    s = sampler.whole().to(model_input.context.device)
    if not manifest.directed and model_input.propagation.normalization != "mean":
        s.transposed = Sparse(s.indptr, s.columns, s.values, s.width)
    return s


class _Feed:
    steps = 1

    def __init__(self, problem: Problem, network: WholeNetwork) -> None:
        def batch(s: Sparse, x: Features, split: SplitExamples) -> Batch:
            rows = torch.tensor(split.rows, dtype=torch.long, device=model_input.context.device)
            return Batch((x, network.edges(s, rows)), targets_of(model_input, split), rows)

        model_input = problem.train
        self.scale = count_scale(model_input)
        train = val = _operator(model_input), _features(model_input, self.scale)
        if problem.val is not model_input:
            val = _operator(problem.val), _features(problem.val, self.scale)
        self._train = batch(*train, problem.examples.train)
        self._val = batch(*val, problem.examples.val)

    def training(self, rng: np.random.Generator) -> Iterable[Batch]:
        return [self._train]

    def validation(self) -> Iterable[Batch]:
        return [self._val]
