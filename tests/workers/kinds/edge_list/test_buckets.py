import numpy as np
import pytest

from hopline.workers.kinds.edge_list.ingest.buckets import KeyLayout, merge, scatter


@pytest.mark.parametrize("nodes", [1, 900, 50_000, 3_000_000, 100_000_000])
@pytest.mark.parametrize("weighted", [False, True])
def test_keys_of_every_width_come_out_sorted_with_their_weights(nodes, weighted):
    random, layout = np.random.default_rng(nodes), KeyLayout(nodes)
    rows, columns = (nodes * random.random((2, 5000)) ** 8).astype(np.int32)
    weights = random.integers(1, 9, 5000).astype(np.float32)
    run = scatter(layout, rows, columns, weights if weighted else None, mirror=False)
    merged = merge(layout, run.starts, [run], weighted, add=True)

    pairs, which = np.unique(rows.astype(np.int64) << 32 | columns, return_inverse=True)
    within, found_columns = np.divmod(merged.keys.astype(np.int64), 1 << layout.column_bits)
    first_rows = np.repeat(np.arange(layout.buckets) << layout.row_bits, np.diff(merged.starts))
    assert ((first_rows + within) << 32 | found_columns).tolist() == pairs.tolist()
    assert merged.weights.tolist() == (np.bincount(which, weights).tolist() if weighted else [])
