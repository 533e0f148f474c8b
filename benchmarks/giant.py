"""One graph far larger than its budget, from Parquet to predictions.

    python -m benchmarks.giant [--nodes 100000000] [--memory 4GiB]

No second program can propagate such a graph here, so the result is checked by an identity. With d
the degrees of A + I, S sqrt(d) = sqrt(d). The first feature is sqrt(d), as counted by the
generator, and must come out of both hops unchanged on every node.
"""

import argparse
import json
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from benchmarks import graphs
from benchmarks.measure import folder_mib, run_hopline

COLUMNS = 16
EDGES_PER_NODE = 5
LABELLED = 0.01
NODES_PER_FILE = 1 << 20
PLAIN = {"compression": "none", "write_statistics": False, "use_dictionary": False}


def write_edges(folder: Path, nodes: int) -> np.ndarray:
    """Gives the degrees. A node starts 1 to 9 edges, which end anywhere in the next half of the
    ring of nodes, each in its own ninth of it. So no pair repeats, and nothing is local."""
    rng, degrees = np.random.default_rng(0), np.zeros(nodes, np.uint8)
    most = 2 * EDGES_PER_NODE - 1
    width = (nodes // 2 - 1) // most
    folder.mkdir()
    for start in range(0, nodes, NODES_PER_FILE):
        own = np.arange(start, min(start + NODES_PER_FILE, nodes), dtype=np.int32)
        half = rng.integers(1, most + 1, len(own) // 2, np.int32)
        counts = np.concatenate([half, most + 1 - half])
        sources = np.repeat(own, counts)
        places = np.arange(len(sources), dtype=np.int32)
        places -= np.repeat(counts.cumsum(dtype=np.int32) - counts, counts)
        targets = sources + 1 + places * width + rng.integers(width, size=len(places), dtype="i4")
        targets %= nodes
        degrees[own[0] : own[-1] + 1] += counts.astype(np.uint8)
        np.add.at(degrees, targets, np.uint8(1))
        pq.write_table(
            pa.table({"source": sources, "target": targets}),
            folder / f"part-{start:010}.parquet",
            column_encoding={"source": "DELTA_BINARY_PACKED"},
            **PLAIN,
        )
    return degrees


def write_nodes(folder: Path, degrees: np.ndarray) -> None:
    """The label says whether the second feature is positive."""
    rng, classes = np.random.default_rng(1), pa.array(["no", "yes"])
    folder.mkdir()
    for start in range(0, len(degrees), NODES_PER_FILE):
        own = degrees[start : start + NODES_PER_FILE]
        x = rng.random((len(own), COLUMNS), np.float32)
        x -= 0.5
        x[:, 0] = np.sqrt(own + 1, dtype=np.float32)
        labels = pa.array((x[:, 1] > 0).view(np.int8), mask=rng.random(len(own)) >= LABELLED)
        table = {
            "id": np.arange(start, start + len(own), dtype=np.int32),
            "label": classes.take(labels),
            "features": pa.FixedSizeListArray.from_arrays(x.ravel(), COLUMNS),
        }
        options = PLAIN | {"write_statistics": True}
        pq.write_table(pa.table(table), folder / f"part-{start:010}.parquet", **options)


def largest_error(url: str, degrees: np.ndarray) -> float:
    """Of the first column of the stored features, as a share of its largest value."""
    features, error = zarr.open_array(url, mode="r"), 0.0
    assert features.shape == (len(degrees), COLUMNS)
    for start in range(0, len(degrees), step := 16 * features.chunks[0]):
        wanted = np.sqrt(degrees[start : start + step] + 1, dtype=np.float64)
        error = np.maximum(error, np.abs(features[start : start + step, 0] - wanted).max())
    return float(error / np.sqrt(degrees.max() + 1.0))


@contextmanager
def watching_disk(folder: Path) -> Iterator[list[float]]:
    """The folder's size in MiB, every few seconds."""
    sizes, done = [0.0], threading.Event()

    def watch() -> None:
        while not done.wait(5):
            with suppress(FileNotFoundError):
                sizes.append(folder_mib(folder))

    threading.Thread(target=watch).start()
    try:
        yield sizes
    finally:
        done.set()


def measure(folder: Path, nodes: int, memory: str) -> dict[str, object]:
    degrees = write_edges(folder / "edges", nodes)
    write_nodes(folder / "nodes", degrees)
    input_mib, store = folder_mib(folder), folder / "store"
    tables = "--edges", folder / "edges", "--nodes", folder / "nodes"
    with watching_disk(store) as sizes:
        run = run_hopline("run", "g", *tables, "--store", store, "--memory", memory)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    error = largest_error(run.output["features"]["url"], degrees)
    if not error <= 1e-5:
        raise AssertionError(f"The square roots of the degrees are off by {error:.1e}")
    assert run.output["graph"]["edges"] == degrees.sum(dtype=np.int64) // 2
    run_hopline("predict", "g", 0, nodes - 1, "--store", store)
    return {
        "nodes": run.output["graph"]["nodes"],
        "edges": run.output["graph"]["edges"],
        "seconds": round(run.seconds),
        "user_seconds": round(usage.ru_utime),
        "system_seconds": round(usage.ru_stime),
        "peak_mib": run.peak_mib,
        "input_mib": round(input_mib),
        "store_mib": round(folder_mib(store)),
        "store_peak_mib": round(max(*sizes, folder_mib(store))),
        "error": error,
        "roc_auc": run.output["model"]["metrics"]["test"]["roc_auc"],
        "stages": run.log.splitlines(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--nodes", type=int, default=100_000_000, help="an even number")
    parser.add_argument("--memory", default="4GiB")
    arguments = parser.parse_args()
    graphs.DATA.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=graphs.DATA) as folder:
        print(json.dumps(measure(Path(folder), arguments.nodes, arguments.memory), indent=1))


if __name__ == "__main__":
    main()
