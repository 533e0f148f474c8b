"""Propagation in memory, beside SciPy, PyG and embedding_bag, on one graph."""

import argparse
import json
import time
import warnings
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace

import numpy as np
import scipy.sparse as sp
import torch
from torch_geometric.utils import spmm

import hopline
from benchmarks import graphs
from benchmarks.measure import medians
from hopline._native import frozen
from hopline.workers.sparse import kernel, packing, threads
from hopline.workers.sparse.blocks import balanced_spans

CHECKED_COLUMNS = 4
CACHED_ROWS = 1024
BOUNDS = {"hopline": 1e-5, "hopline, two hops": 1e-5, "hopline, half": 2e-3}


def normalised(a: sp.csr_array) -> sp.csr_array:
    s = a + sp.eye_array(a.shape[0], dtype=a.dtype, format="csr")
    scale = s.sum(axis=1) ** a.dtype.type(-0.5)
    s.data *= np.repeat(scale, np.diff(s.indptr)) * scale[s.indices]
    return s


def bag(s: sp.csr_array, x: np.ndarray) -> np.ndarray:
    indices, rows, offsets, weights = map(torch.from_numpy, (s.indices, x, s.indptr[:-1], s.data))
    sums = torch.nn.functional.embedding_bag
    return sums(indices, rows, offsets, mode="sum", per_sample_weights=weights).numpy()


def in_half(s: sp.csr_array, x: np.ndarray) -> Callable[[], np.ndarray]:
    """`bag` on features that are float16, with weights that are converted beforehand."""
    halves = SimpleNamespace(indices=s.indices, indptr=s.indptr, data=s.data.astype(np.float16))
    return partial(bag, halves, x)


def two_bags(a: sp.csr_array, x: np.ndarray) -> np.ndarray:
    s = normalised(a)
    return bag(s, bag(s, x))


def from_cache(a: sp.csr_array, columns: int) -> Callable[[], float]:
    """The limit: the same number of gathers, all from 128 KiB, with no packing."""
    indptr, indices = (
        frozen(a.indptr.astype(np.int64)),
        frozen((a.indices % CACHED_ROWS).astype("u2")),
    )
    source, out = packing.PanelSpace(a.shape[0], 32, 2).panels(32)
    source[:] = out[:] = 0
    spans = balanced_spans(np.diff(indptr), torch.get_num_threads())

    def gather(rows: slice) -> None:
        part, ones = indptr[rows.start : rows.stop + 1], kernel.ONES
        kernel.gather(
            kernel.width_tag(32), out[rows], out[rows], ones, ones, source, part, indices, None
        )

    def seconds() -> float:
        start = time.perf_counter()
        threads.in_threads(gather, spans)
        return (time.perf_counter() - start) * columns / 32

    seconds()
    return seconds


def compare(name: str, repeats: int, once_over: float, peers: list[str]) -> dict[str, object]:
    a, x = graphs.matrices(name)
    exact, checked = normalised(a.astype(np.float64)), slice(-CHECKED_COLUMNS, None)
    expected = [exact @ x[:, checked].astype(np.float64)]
    expected.append(exact @ expected[0])
    del exact
    errors: dict[str, float] = {}

    def timed(label: str, hops: int, call: Callable[[], np.ndarray]) -> float:
        start = time.perf_counter()
        result = call()
        seconds = time.perf_counter() - start
        right = expected[hops - 1]
        error = (np.abs(result[:, checked] - right).max(0) / np.abs(right).max(0)).max()
        if not error <= BOUNDS.get(label, 1e-2):
            raise AssertionError(f"{label} is off by {error:.1e} on {name}")
        errors[label] = float(error)
        return seconds

    s, operator = normalised(a), hopline.Operator(a)
    half, halves = hopline.Operator(a, precision="half"), x.astype(np.float16)
    operator @ x, half @ halves  # loads the compiled kernels, or compiles them
    calls = {
        "hopline": (1, lambda: operator @ x),
        "embedding_bag": (1, lambda: bag(s, x)),
        "hopline, half": (1, lambda: half @ halves),
        "embedding_bag, half": (1, in_half(s, halves)),
    }
    if name in graphs.SHAPES and "usual" in peers:
        csr = torch.sparse_csr_tensor(
            *map(torch.from_numpy, (s.indptr, s.indices, s.data)), s.shape
        )
        calls |= {
            "hopline, two hops": (2, lambda: hopline.propagate(a, x)),
            "embedding_bag, two hops": (2, lambda: two_bags(a, x)),
            "scipy": (1, lambda: s @ x),
            "pyg": (1, lambda: spmm(csr, torch.from_numpy(x)).numpy()),
        }
    contestants = {label: partial(timed, label, *call) for label, call in calls.items()}
    times = medians(contestants | {"cache": from_cache(a, x.shape[1])}, repeats, once_over)
    bags = times["embedding_bag"], times["embedding_bag, half"]
    times["embedding_bag, faster"] = min(bags, key=lambda found: found["seconds"])
    return {label: found | {"error": errors.get(label)} for label, found in times.items()}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=graphs.SHAPES + graphs.VARIANTS)
    parser.add_argument("repeats", type=int)
    parser.add_argument("once_over", type=float)
    parser.add_argument("peers", nargs="*", help="usual adds SciPy, PyG and two hops")
    print(json.dumps(compare(**vars(parser.parse_args()))))
