"""One hop on a GPU, beside cuSPARSE and embedding_bag on the same card.

    python -m benchmarks.gpu [reddit2 reddit products] [--repeats 7]

Each is timed with X and the result on the card, and again from and to NumPy arrays.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

import hopline
from benchmarks import graphs
from benchmarks.hops import CHECKED_COLUMNS, normalised

Hop = Callable[[Any], Any]
BOUNDS = {"Hopline": 1e-5, "Hopline, half": 2e-3}


def through_host(hop: Hop, x: np.ndarray) -> np.ndarray:
    return hop(torch.from_numpy(x).cuda()).cpu().numpy()


def measure(hop: Hop, x: Any, expected: np.ndarray, repeats: int) -> tuple[float, float, bool]:
    """The median milliseconds, the error, and whether every run gave the same bits."""
    first, times, same = torch.as_tensor(hop(x)), [], True
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        result = hop(x)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
        same &= torch.equal(first, torch.as_tensor(result))
        del result
    missed = np.abs(first[:, -CHECKED_COLUMNS:].cpu().numpy() - expected)
    return 1e3 * statistics.median(times), (missed.max(0) / np.abs(expected).max(0)).max(), same


def compare(name: str, repeats: int) -> None:
    a, x = graphs.matrices(name)
    expected = normalised(a.astype(np.float64)) @ x[:, -CHECKED_COLUMNS:].astype(np.float64)
    s, operator = normalised(a), hopline.Operator(a, device="cuda")
    indptr, indices, values = (torch.from_numpy(v).cuda() for v in (s.indptr, s.indices, s.data))
    peers = {
        "cuSPARSE": partial(
            torch.sparse.mm, torch.sparse_csr_tensor(indptr, indices, values, s.shape)
        ),
        "embedding_bag": lambda rows: torch.nn.functional.embedding_bag(
            indices, rows, indptr[:-1], mode="sum", per_sample_weights=values
        ),
    }
    half = hopline.Operator(a, device="cuda", precision="half")
    ways = {"Hopline": (operator.__matmul__,) * 2, "Hopline, half": (half.__matmul__,) * 2}
    ways |= {label: (hop, partial(through_host, hop)) for label, hop in peers.items()}
    halves = values.half()

    def half_bag(rows: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.embedding_bag(
            indices, rows.half(), indptr[:-1], mode="sum", per_sample_weights=halves
        )

    ways["embedding_bag, half"] = half_bag, partial(through_host, half_bag)
    held = torch.from_numpy(x).cuda()
    for label, (on_card, from_host) in ways.items():
        given = held.half() if on_card is half_bag else held
        alone, error, same = measure(on_card, given, expected, repeats)
        whole, host_error, _ = measure(from_host, x, expected, repeats)
        error = max(error, host_error)
        if not error <= BOUNDS.get(label, 1e-2):
            raise AssertionError(f"{label} is off by {error:.1e} on {name}")
        repeatable = "Yes" if same else "No"
        print(f"| `{name}` | {label} | {alone:.1f} | {whole:.0f} | {error:.0e} | {repeatable} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sparse")
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=graphs.SHAPES)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| | | On the card, ms | From and to NumPy, ms | Error | Same bits each time |")
    print("|---|---|---|---|---|---|")
    for name in arguments.names:
        compare(name, arguments.repeats)
