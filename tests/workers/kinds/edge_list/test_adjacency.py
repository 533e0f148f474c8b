import numpy as np
import pytest
import scipy.sparse as sp

from hopline.specs.compute import ComputeSpec
from hopline.storage.graphs.graph import GraphDraft
from hopline.storage.store import Store
from hopline.workers.kinds.edge_list.ingest import adjacency
from hopline.workers.runtime.context import open_context
from hopline.workers.runtime.progress import Progress


@pytest.mark.parametrize("in_memory", [False, True])
@pytest.mark.parametrize("nodes", [7, 5000, (1 << 22) - 1, 1 << 22])
def test_spills_merge_to_scipys_sum_with_keys_of_either_width(
    tmp_path, monkeypatch, nodes, in_memory
):
    monkeypatch.setattr(adjacency, "BLOCK_ENTRIES", 700)
    rng = np.random.default_rng(0)
    used = np.append(rng.integers(nodes, size=60), [0, nodes - 1]).astype(np.int32)
    sources, targets = rng.choice(used, (2, 3, 1000))
    weights = rng.integers(1, 9, (3, 1000)).astype(np.float32)
    with open_context(Store(tmp_path), ComputeSpec(), Progress()) as context:
        draft = GraphDraft(context.store.files, "data/graph")
        spills = [
            adjacency.spill_edges(draft.files, f"scratch/{number}", nodes, True, *run, in_memory)
            for number, run in enumerate(zip(sources, targets, weights, strict=True))
        ]
        merged = adjacency.build_adjacency(context, draft, spills, nodes, True, True, "sum")

    expected = sp.csr_array((weights.ravel(), (targets.ravel(), sources.ravel())), (nodes, nodes))
    stored = draft.adjacency("in", merged.blocks["in"], True)
    blocks = [stored.block(block, stored.indptr()) for block in range(len(stored.bounds) - 1)]
    assert np.array_equal(stored.indptr(), expected.indptr)
    assert np.array_equal(np.concatenate([block.indices for block in blocks]), expected.indices)
    assert np.array_equal(np.concatenate([block.weights for block in blocks]), expected.data)
    assert np.array_equal(stored.degrees(), expected.sum(1))
    assert np.array_equal(stored.looped(), expected.diagonal() > 0)
    assert (merged.edges, merged.merged) == (expected.nnz, 3000 - expected.nnz)
