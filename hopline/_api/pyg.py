"""A PyG `Data` as an input. PyG is never imported here: a user who passes one has loaded it."""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from hopline._arrays import AnyArray
from hopline.errors import InputError

_SAVED = ["x", "y", "edge_index", "edge_weight", "train_mask", "val_mask", "test_mask"]


def is_data(value: Any) -> bool:
    module = sys.modules.get("torch_geometric.data")
    if module and isinstance(value, module.HeteroData):
        raise InputError(
            "A HeteroData has several types of node. Give a frame for each type and each relation "
            "as linked tables, or call .to_homogeneous() first."
        )
    return module is not None and isinstance(value, module.Data)


def with_data_as_dataset(options: dict[str, Any]) -> dict[str, Any]:
    """A `Data` given as `edges` is the whole graph, unless other nodes are given beside it."""
    edges, nodes = options.get("edges"), options.get("nodes")
    if is_data(edges) and (nodes is None or nodes is edges):
        return {key: options[key] for key in options.keys() - {"edges", "nodes"}} | {
            "dataset": edges
        }
    if is_data(nodes):
        raise InputError("A PyG Data holds a whole graph. Give it as dataset=, and not as nodes=.")
    return options


def edge_index_of(data: Any) -> Any:
    if data.edge_index is None:
        raise InputError("The PyG Data has no edge_index. Give it one, with shape (2, edges).")
    return data.edge_index


def edge_columns(data: Any) -> dict[str, AnyArray]:
    sources, targets = _values(edge_index_of(data))
    weights = {} if data.edge_weight is None else {"weight": _values(data.edge_weight).ravel()}
    return {"source": sources, "target": targets} | weights


def save(data: Any, path: Path) -> Path:
    """As a `.npz`, which `--dataset` reads under PyG's own names."""
    edge_index_of(data)
    arrays: dict[str, Any] = {key: _values(data[key]) for key in _SAVED if key in data}
    np.savez(path, num_nodes=data.num_nodes, **arrays)
    return path


def _values(tensor: Any) -> AnyArray:
    torch = sys.modules["torch"]
    if not isinstance(tensor, torch.Tensor):
        return np.asarray(tensor)
    dense = tensor.detach().cpu().to_dense()
    return np.asarray((dense.float() if dense.dtype == torch.bfloat16 else dense).numpy())
