"""The fastest peer: what an expert would write for one graph that fits in memory.

Arrow looks the ids up, `embedding_bag` propagates, and torch's L-BFGS takes two steps of twenty
iterations. The script checks no input, searches for no L2 and stores nothing.

    python -m benchmarks.expert_script FOLDER
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp
import torch
from torch.nn import functional

HOPS, STEPS = 2, 2


def read_adjacency(folder: Path, ids: pa.Array) -> sp.csr_array:
    """A + I, with each edge both ways. The two ends, and then the two ways, take a thread each."""
    edges, shape = pq.read_table(folder), (len(ids), len(ids))

    def rows_of(column: str) -> np.ndarray:
        return pc.index_in(edges[column], value_set=ids).to_numpy()

    def one_way(rows: np.ndarray, columns: np.ndarray) -> sp.csr_array:
        return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)

    with ThreadPoolExecutor(2) as threads:
        sources, targets = threads.map(rows_of, ["source", "target"])
        forward, backward = threads.map(one_way, [sources, targets], [targets, sources])
    return forward + backward + sp.eye_array(len(ids), dtype=bool, format="csr")


def propagate(adjacency: sp.csr_array, x: torch.Tensor) -> torch.Tensor:
    starts, neighbours = torch.from_numpy(adjacency.indptr), torch.from_numpy(adjacency.indices)
    inverse_root = torch.diff(starts).float().rsqrt().unsqueeze(1)
    for _ in range(HOPS):
        x *= inverse_root
        x = functional.embedding_bag(neighbours, x, starts, mode="sum", include_last_offset=True)
        x *= inverse_root
    return x


def fit(x: torch.Tensor, labels: torch.Tensor, classes: int) -> torch.nn.Linear:
    head = torch.nn.Linear(x.shape[1], classes)
    lbfgs = torch.optim.LBFGS(head.parameters())

    def loss_and_gradient() -> torch.Tensor:
        head.zero_grad()
        loss = functional.cross_entropy(head(x), labels)
        loss.backward()
        return loss

    for _ in range(STEPS):
        lbfgs.step(loss_and_gradient)
    return head


def main(folder: Path) -> None:
    nodes = pq.read_table(folder / "nodes")
    adjacency = read_adjacency(folder / "edges", nodes["id"].combine_chunks())
    values = nodes["features"].combine_chunks().flatten().to_numpy()
    x = torch.tensor(values.reshape(len(nodes), -1))
    x -= x.mean(0)
    x /= x.std(0)
    x = propagate(adjacency, x)

    encoded = nodes["label"].combine_chunks().dictionary_encode()
    labels = torch.tensor(encoded.indices.to_numpy(), dtype=torch.int64)
    train = torch.tensor(pc.equal(nodes["split"], "train").to_numpy())
    test = torch.tensor(pc.equal(nodes["split"], "test").to_numpy())
    head = fit(x[train], labels[train], len(encoded.dictionary))
    right = head(x).argmax(1) == labels
    print(json.dumps({"test_accuracy": right[test].float().mean().item()}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
