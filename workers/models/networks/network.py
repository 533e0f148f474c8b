"""What every graph network has: numbered layers, dropout, and weights under names of our own."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from hopline.workers.models.fitting import ModelInput, Weights
from hopline.workers.models.networks.sparse import Dropout


class Network(torch.nn.Module):
    paper_l2 = 5e-4
    """For Cora. Unless --l2 is given, it falls as the training nodes grow in number."""

    def __init__(self, model_input: ModelInput, layers: Iterable[torch.nn.Module]) -> None:
        super().__init__()
        self.layers: Any = torch.nn.ModuleList(layers)
        self.drop = Dropout(model_input.spec.dropout or 0)

    def decayed(self) -> Iterable[Tensor]:
        """The parameters that L2 applies to."""
        return self.parameters()

    def weights(self, scale: float) -> Weights:
        """A copy. It was fitted to X times `scale`, and the copy is for X itself."""
        return {
            name: (array.detach() * (scale if name.partition("_")[0] == "weight1" else 1))
            .cpu()
            .contiguous()
            .numpy()
            for name, array in self._arrays().items()
        }

    @torch.no_grad()
    def load(self, weights: Weights) -> None:
        for name, array in self._arrays().items():
            array.copy_(torch.tensor(weights[name]))

    def _arrays(self) -> dict[str, Tensor]:
        layers = (layer.arrays(number) for number, layer in enumerate(self.layers, 1))
        return {name: array for arrays in layers for name, array in arrays.items()}
