"""The matrix types that users hold, to and from what the kernel takes.

torch and pandas are never imported here: a user who passes one of their objects has loaded them.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from hopline._api import pyg
from hopline._arrays import AnyArray, Floats
from hopline.errors import InputError


def _is(value: Any, module: str, *kinds: str) -> bool:
    loaded = sys.modules.get(module)
    return loaded is not None and isinstance(value, tuple(getattr(loaded, k) for k in kinds))


def _plain(tensor: Any, name: str) -> AnyArray:
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise InputError(f"No gradient flows back to {name} through Hopline. Pass .detach().")
    tensor = tensor.detach().cpu()
    return np.asarray((tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy())


def is_edge_index(adjacency: Any) -> bool:
    return not sp.issparse(adjacency) and not _is_sparse_tensor(adjacency)


def _is_sparse_tensor(value: Any) -> bool:
    return _is(value, "torch", "Tensor") and value.layout != sys.modules["torch"].strided


def to_csr(adjacency: Any, edge_weight: Any, nodes: int | None) -> sp.csr_array:
    """A square CSR matrix whose row i gathers from its columns. Entries may repeat."""
    if pyg.is_data(adjacency):
        weights = adjacency.edge_weight if edge_weight is None else edge_weight
        nodes = adjacency.num_nodes if nodes is None else nodes
        return _from_edge_index(pyg.edge_index_of(adjacency), weights, nodes)
    if is_edge_index(adjacency):
        return _from_edge_index(adjacency, edge_weight, nodes)
    if edge_weight is not None:
        raise InputError("edge_weight goes with an edge_index. A matrix holds its own weights.")
    shape = tuple(adjacency.shape)
    if len(shape) != 2 or shape[0] != shape[1] or nodes not in (None, shape[0]):
        raise InputError(f"The adjacency has shape {shape}. It needs a row and a column a node.")
    if sp.issparse(adjacency):
        # Repeated entries add up in the matrix's own type, which a small integer would overflow.
        narrow = adjacency.format != "csr" and adjacency.dtype.kind in "biu"
        return sp.csr_array(adjacency.astype(np.float32) if narrow else adjacency)
    if adjacency.layout == sys.modules["torch"].sparse_csr:
        arrays = (adjacency.values(), adjacency.col_indices(), adjacency.crow_indices())
        return sp.csr_array(tuple(_plain(array, "the adjacency") for array in arrays), shape=shape)
    entries = adjacency.to_sparse_coo().float().coalesce()
    return _from_edge_index(entries.indices().flip(0), entries.values(), shape[0])


def _from_edge_index(edge_index: Any, edge_weight: Any, nodes: int | None) -> sp.csr_array:
    ends = _array(edge_index, "the edge_index")
    if ends.ndim != 2 or len(ends) != 2 or (ends.size and ends.dtype.kind not in "iu"):
        raise InputError(
            "The adjacency must be a SciPy sparse matrix, a torch sparse tensor, or an edge_index "
            f"of integers with shape (2, edges). It is {ends.dtype} with shape {ends.shape}."
        )
    least, most = (int(ends.min()), int(ends.max())) if ends.size else (0, -1)
    nodes = most + 1 if nodes is None else nodes
    if least < 0 or most >= nodes:
        raise InputError(
            f"The edge_index names node {least if least < 0 else most}, and there are {nodes} "
            "nodes. Number them from 0, in the order of the features' rows."
        )
    weights = np.ones(ends.shape[1], np.float32)
    if edge_weight is not None:
        weights = _array(edge_weight, "edge_weight").astype(np.float32)
    if weights.shape != ends.shape[1:]:
        raise InputError(f"edge_weight has shape {weights.shape}. It needs a number an edge.")
    sources, targets = ends.astype(np.int32)
    return sp.csr_array((weights, (targets, sources)), shape=(nodes, nodes))


def _array(values: Any, name: str) -> AnyArray:
    return _plain(values, name) if _is(values, "torch", "Tensor") else np.asarray(values)


def is_on_gpu(features: Any) -> bool:
    """Whether it is a matrix that a GPU can take as it lies, with no trip through the host."""
    if not _is(features, "torch", "Tensor") or _is_sparse_tensor(features):
        return False
    plain = features.ndim == 2 and features.is_floating_point() and not features.requires_grad
    return bool(plain and features.is_cuda and features.numel())


def to_features(features: Any) -> tuple[Floats, Callable[[AnyArray], Any]]:
    """A contiguous float32 or float16 matrix, and what makes a result of the kind given."""
    if sp.issparse(features):
        values = features.toarray()
    elif _is(features, "pandas", "DataFrame") and features.to_numpy().dtype == object:
        values = _mixed_frame(features)
    else:
        values = _array(
            features.to_dense() if _is_sparse_tensor(features) else features, "features"
        )
    if values.ndim not in (1, 2) or values.dtype.kind not in "biuf":
        raise InputError(
            "The features must be numbers, with a row for each node. "
            f"They are {values.dtype} with shape {values.shape}."
        )
    taken: Any = np.float16 if values.dtype == np.float16 else np.float32
    columns = values[:, None] if values.ndim == 1 else values
    matrix = np.ascontiguousarray(columns, taken)
    dtype = values.dtype if values.dtype.kind == "f" else np.dtype(np.float32)

    def restore(result: AnyArray) -> Any:
        same_width = result.shape == matrix.shape
        result = (result.reshape(values.shape) if same_width else result).astype(dtype, copy=False)
        if sp.issparse(features):
            return type(features)(result)
        if _is(features, "torch", "Tensor"):
            kind = features.dtype if features.is_floating_point() else None
            return sys.modules["torch"].from_numpy(result).to(features.device, kind)
        if _is(features, "pandas", "DataFrame", "Series"):
            if result.ndim == 1:
                return type(features)(result, features.index, name=features.name)
            columns = features.columns if same_width else None
            return sys.modules["pandas"].DataFrame(result, features.index, columns)
        if _is(features, "polars", "DataFrame"):
            return type(features)(result, features.columns if same_width else None, orient="row")
        return result

    return matrix, restore


def _mixed_frame(frame: Any) -> AnyArray:
    """Such as `get_dummies` gives: booleans beside numbers, which numpy takes for objects."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise InputError(
                f"The features must be numbers, and the column {name!r} is of type {dtype}. "
                "Encode it, as pandas.get_dummies does."
            )
    return np.asarray(frame.to_numpy(np.float32, na_value=np.nan))
