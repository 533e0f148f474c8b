"""PyG's layers, with their messages passed by one product with a matrix that is normalised already.

Where a layer is given None for that matrix, its input has been gathered for it. Each class has
its own `propagate`, or PyG would write one for TorchScript to the temporary folder and leave it.
"""

from typing import Any

import torch
from torch import Tensor
from torch_geometric import nn

from hopline.workers.models.networks.sparse import Features, Sparse


def _by_product(self: Any, s: Sparse | None, x: Any, **_: Any) -> Tensor:
    sources: Tensor = x[0] if isinstance(x, tuple) else x
    return sources if s is None else s @ sources


class GcnLayer(nn.GCNConv):  # type: ignore[misc]
    """S X W + b."""

    propagate = _by_product

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, normalize=False)

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {f"weight{number}": self.lin.weight.T, f"bias{number}": self.bias}


class PageRankLayer(nn.APPNP):  # type: ignore[misc]
    """K steps of H = (1 - alpha) S H + alpha X."""

    propagate = _by_product

    def __init__(self, hops: int, alpha: float) -> None:
        super().__init__(hops, alpha, normalize=False)


class SageLayer(nn.SAGEConv):  # type: ignore[misc]
    """S X W + X W_own + b. It takes the rows of the sources and those of the nodes themselves."""

    propagate = _by_product

    def arrays(self, number: int) -> dict[str, Tensor]:
        found = {f"weight{number}": self.lin_l.weight.T, f"bias{number}": self.lin_l.bias}
        return found | ({f"weight{number}_own": self.lin_r.weight.T} if self.root_weight else {})


class MixHopLayer(nn.MixHopConv):  # type: ignore[misc]
    """S^k X W_k for k from 0 to K side by side, plus b."""

    propagate = _by_product

    def __init__(self, inputs: int, each: int, hops: int) -> None:
        super().__init__(inputs, each, powers=list(range(hops + 1)))

    def forward(self, x: Features, s: Sparse) -> Tensor:
        """It projects first, as the paper's code does. PyG's takes all of X through the hops."""
        powers = [linear(x) for linear in self.lins]
        for hop in range(1, len(powers)):
            powers[hop:] = [self.propagate(s, power) for power in powers[hop:]]
        result: Tensor = torch.cat(powers, 1) + self.bias
        return result

    def arrays(self, number: int) -> dict[str, Tensor]:
        weights = {f"weight{number}_{k}": linear.weight.T for k, linear in enumerate(self.lins)}
        return weights | {f"bias{number}": self.bias}


class AttentionLayer(nn.GATConv):  # type: ignore[misc]
    """Each head's weighted mean of X W over a node's sources, side by side, plus b."""

    def __init__(self, inputs: int, each: int, heads: int, dropout: float) -> None:
        super().__init__(inputs, each, heads, dropout=dropout, add_self_loops=False)
        # GATConv takes nothing but a dense tensor, so X is projected before it gets there.
        self.project = self.get_submodule("lin")
        self.lin = torch.nn.Identity()

    def propagate(self, *arguments: Any, **named: Any) -> Any:
        return super().propagate(*arguments, **named)

    def edge_updater(self, *arguments: Any, **named: Any) -> Any:
        return super().edge_updater(*arguments, **named)

    def forward(self, x: Features, edge_index: Tensor) -> Tensor:
        result: Tensor = super().forward(self.project(x), edge_index)
        return result

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {
            f"weight{number}": self.project.weight.T,
            f"source{number}": self.att_src[0],
            f"target{number}": self.att_dst[0],
            f"bias{number}": self.bias,
        }


class LinearLayer(torch.nn.Linear):
    """X W + b."""

    def arrays(self, number: int) -> dict[str, Tensor]:
        return {f"weight{number}": self.weight.T, f"bias{number}": self.bias}
