"""The design's formulas in SciPy and float64, sharing no code with Hopline."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse as sp
import zarr


def merged_adjacency(nodes, edges, directed, duplicates):
    """Row i gathers from the sources of its edges. `edges` holds (source, target, weight)."""
    pairs = {}
    for source, target, weight in edges:
        if source == target and weight == 0:  # a loop of weight 0 is none
            continue
        pair = (target, source) if directed else tuple(sorted((source, target)))
        pairs.setdefault(pair, []).append(float(weight))
    merged = {pair: (max if duplicates == "max" else sum)(ws) for pair, ws in pairs.items()}
    if not directed:
        merged |= {(j, i): weight for (i, j), weight in merged.items()}
    rows, columns = np.array(list(merged), int).reshape(-1, 2).T
    return sp.coo_array((list(merged.values()), (rows, columns)), (nodes, nodes), np.float64)


def operator(a, normalization="symmetric", self_loops="fill"):
    a = sp.coo_array(a, dtype=np.float64)
    loops = np.full(a.shape[0], float(self_loops != "none"))
    if self_loops == "fill":
        loops[a.row[a.row == a.col]] = 0
    a = (a + sp.diags_array(loops)).tocsr()
    degrees = a.sum(axis=1)
    inverse = np.divide(1, degrees, out=np.zeros(len(degrees)), where=degrees > 0)
    if normalization == "symmetric":
        return sp.diags_array(inverse**0.5) @ a @ sp.diags_array(inverse**0.5)
    return sp.diags_array(inverse) @ a if normalization == "mean" else a


def smoothed(a, x, hops=2, filter="power", alpha=0.1, direction="in", **options):
    if direction != "in":
        sides = [a, a.T] if direction == "both" else [a.T]
        return np.hstack([smoothed(side, x, hops, filter, alpha, **options) for side in sides])
    s, x = operator(a, **options), np.asarray(x, np.float64)
    powers, ppr = [x], x
    for _ in range(hops):
        powers.append(s @ powers[-1])
        ppr = (1 - alpha) * (s @ ppr) + alpha * x
    average = alpha * x + (1 - alpha) * np.mean(powers[1:], axis=0) if hops else x
    return {"power": powers[-1], "ppr": ppr, "average": average, "stack": np.hstack(powers)}[filter]


def assert_exact(actual, expected):
    """Within 1e-5 of each column's largest magnitude."""
    assert actual.shape == expected.shape
    assert (np.abs(actual - expected) <= 1e-5 * np.abs(expected).max(axis=0) + 1e-30).all()


def assert_half(actual, expected):
    """Within 2e-3 of each column's largest magnitude, and not so close that nothing was rounded."""
    assert actual.shape == expected.shape
    errors = np.abs(actual - expected).max(axis=0) / (np.abs(expected).max(axis=0) + 1e-300)
    assert 2e-6 < errors.max() <= 2e-3


def with_a_hub(nodes, columns=40):
    """A graph whose first node is joined to all, and an X whose columns have unlike sizes."""
    rng = np.random.default_rng(0)
    ends = np.hstack([rng.integers(nodes, size=(2, 3 * nodes)), np.outer([0, 1], range(nodes))])
    a = sp.csr_array((np.ones(ends.shape[1], np.float32), tuple(ends)), (nodes, nodes))
    x = rng.normal(size=(nodes, columns)) + np.resize([0, 0, 3], columns)
    x[:, 4], x[:, 5] = 0.1, 0
    return (a + a.T).sign(), (x * np.resize([1e-8, 1e8, 1, 300], columns)).astype(np.float32)


def read_features(result):
    """A feature set's ids and values, read as another program would."""
    ids = pq.read_table(result["features"]["ids_url"])["id"].to_pylist()
    return ids, zarr.open_array(result["features"]["url"], mode="r")[:]


def vectors(x):
    return pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(x).ravel(), x.shape[1])


def planted(nodes=300, columns=6, classes=3, seed=0):
    """Edge and node tables whose classes show in both, with the adjacency and the features."""
    rng = np.random.default_rng(seed)
    labels = np.arange(nodes) % classes
    sources = rng.integers(nodes, size=4 * nodes)
    alike = rng.integers(nodes // classes, size=len(sources)) * classes + labels[sources]
    targets = np.where(rng.random(len(sources)) < 0.7, alike, rng.permutation(alike))
    x = rng.normal(size=(classes, columns))[labels] + 2.5 * rng.normal(size=(nodes, columns))
    table = {
        "id": np.arange(nodes),
        "label": [f"c{label}" for label in labels],
        "split": rng.choice(["train", "val", "test"], nodes, p=[0.5, 0.25, 0.25]),
        "x": vectors(x.astype(np.float32)),
    }
    a = merged_adjacency(
        nodes, zip(sources, targets, np.ones(len(sources)), strict=True), False, "max"
    )
    tables = {"edges": pa.table({"source": sources, "target": targets}), "nodes": pa.table(table)}
    return tables, a, x.astype(np.float32)
