"""A sparse matrix that torch can multiply by, and differentiate through, without sorting it again.

torch's own sparse tensors transpose themselves at every backward pass. The product here is
`embedding_bag`, the fastest that torch has, and the transpose is made once.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor
from torch.nn import functional

from hopline._arrays import AnyArray, Float32s


@dataclass(eq=False)
class Sparse:
    """In CSR form. It is a constant: no gradient reaches its values."""

    indptr: Tensor
    columns: Tensor
    values: Tensor
    width: int

    @classmethod
    def of(cls, indptr: AnyArray, columns: AnyArray, values: Float32s, width: int) -> Self:
        index = np.int32 if len(columns) < 1 << 31 else np.int64
        arrays = (indptr.astype(index, copy=False), columns.astype(index, copy=False), values)
        starts, places, numbers = map(torch.from_numpy, arrays)
        return cls(starts, places, numbers, width)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __matmul__(self, dense: Tensor) -> Tensor:
        product: Callable[[Sparse, Tensor], Tensor] = _Product.apply
        return product(self, dense)

    def to(self, device: str) -> Self:
        starts, places, numbers = (x.to(device) for x in (self.indptr, self.columns, self.values))
        return type(self)(starts, places, numbers, self.width)

    @cached_property
    def in_scipy(self) -> Any:
        arrays = tuple(array.cpu().numpy() for array in (self.values, self.columns, self.indptr))
        return scipy.sparse.csr_array(arrays, (len(self), self.width))

    @cached_property
    def transposed(self) -> "Sparse":
        flipped = self.in_scipy.tocsc()
        result = Sparse.of(flipped.indptr, flipped.indices, flipped.data, len(self))
        return result.to(str(self.values.device))

    def dropped(self, share: float) -> "Sparse":
        """As dropout leaves it."""
        result = replace(self, values=_mask(self.values, share).mul_(self.values))
        flipped = self._places_transposed
        result.transposed = replace(flipped, values=result.values.index_select(0, flipped.values))
        return result

    @cached_property
    def _places_transposed(self) -> "Sparse":
        """The transpose, with each entry's place in `values` for its value."""
        places = torch.arange(len(self.values), dtype=self.indptr.dtype, device=self.values.device)
        return replace(self, values=places).transposed

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        """It can stand for the input of a linear layer, whether torch's or PyG's."""
        if function is not functional.linear:
            return NotImplemented
        matrix, weight, bias = args
        return matrix @ weight.T if bias is None else matrix @ weight.T + bias


Features = Sparse | Tensor


class Dropout(torch.nn.Dropout):
    def forward(self, input: Any) -> Any:
        if not self.training or not self.p:
            return input
        if isinstance(input, Sparse):
            return input.dropped(self.p)
        kept = _mask(input, self.p)
        # X needs no gradient, so its mask can take the result, which saves a copy of X.
        return input * kept if input.requires_grad else kept.mul_(input)


def _mask(like: Tensor, share: float) -> Tensor:
    """0 for a `share` of the values, and for the rest what keeps their mean."""
    if like.device.type != "cpu":
        return torch.empty_like(like).bernoulli_(1 - share).div_(1 - share)
    # torch's generator would take a third of an epoch. This one is seeded from it.
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(like.numel() // 4 + 1)
    kept = bits.view(np.uint16)[: like.numel()] >= int(share * (1 << 16))
    return torch.from_numpy(np.multiply(kept, np.float32(1 / (1 - share)))).view(like.shape)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrix: Sparse, dense: Tensor) -> Tensor:
        ctx.matrix = matrix
        return functional.embedding_bag(
            matrix.columns,
            dense.detach().contiguous(),
            matrix.indptr,
            mode="sum",
            per_sample_weights=matrix.values,
            include_last_offset=True,
        )

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, ctx.matrix.transposed @ gradients[0]
