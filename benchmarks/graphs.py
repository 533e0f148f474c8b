"""The benchmarks' graphs: written once as Parquet, and loaded as matrices for the peers."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import scipy.sparse as sp

DATA = Path(os.environ.get("HOPLINE_BENCH_DATA", "benchmarks/data")).resolve()
SHAPES = ["reddit2", "reddit", "products"]
VARIANTS = ["star", "uniform", "weighted"]


def folder(name: str) -> Path:
    """A shape, or one at another scale, such as `reddit2x10`."""
    path = DATA / name
    if not path.exists():
        shape, _, scale = name.partition("x")
        command = [sys.executable, "-m", "benchmarks.make_graph", shape, f"{path}.draft"]
        subprocess.run([*command, "--scale", scale or "1"], check=True)
        Path(f"{path}.draft").rename(path)
    return path


def table_options(name: str) -> list[object]:
    return ["--edges", folder(name) / "edges", "--nodes", folder(name) / "nodes"]


def matrices(name: str) -> tuple[sp.csr_array, np.ndarray]:
    """The adjacency and the features of a shape, or of one of the variants of reddit2."""
    base = "reddit2" if name in VARIANTS else name
    nodes = pq.read_table(folder(base) / "nodes")
    size = len(nodes)
    x = nodes["features"].combine_chunks().flatten().to_numpy().reshape(size, -1).copy()
    if name == "star":
        return _symmetric(np.zeros(size - 1, np.int32), np.arange(1, size, dtype=np.int32), size), x
    saved = folder(base) / "adjacency.npz"
    if not saved.exists():
        edges, ids = pq.read_table(folder(base) / "edges"), nodes["id"].combine_chunks()
        ends = (pc.index_in(end, ids).to_numpy() for end in edges.columns)
        sp.save_npz(saved, _symmetric(*ends, size), compressed=False)
    a = sp.csr_array(sp.load_npz(saved))
    if name == "uniform":
        sources, targets = np.random.default_rng(0).integers(size, size=(2, a.nnz // 2), dtype="i4")
        a = _symmetric(sources[sources != targets], targets[sources != targets], size)
    if name == "weighted":  # and directed, as the two ways of an edge differ
        a.data = np.random.default_rng(0).random(a.nnz, np.float32) + np.float32(0.5)
    return a, x


def _symmetric(sources: np.ndarray, targets: np.ndarray, size: int) -> sp.csr_array:
    a = sp.csr_array((np.ones(len(sources), np.float32), (sources, targets)), shape=(size, size))
    return (a + a.T).sign()
