"""Time `update` against `apply` on the merged tables, as whole processes. Prints a Markdown row.

    python -m benchmarks.updates reddit     # 0.1% more nodes and edges
    python -m benchmarks.updates sparse     # 100 more edges, on 10,000,000 nodes with ten each

Each command runs on its own copy of the trained store, and their predictions are compared.
"""

import argparse
import os
import resource
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import graphs
from benchmarks.measure import Run, folder_mib, run_hopline
from hopline.storage.store import Store

SHARE = 0.001
COLUMNS = 8
_FILE_ROWS = 5_000_000


def sparse_graph(nodes: int) -> Path:
    """Ten edges from each node to others drawn at random. One node in fifty has a label."""
    folder, rng = graphs.DATA / f"sparse{nodes}", np.random.default_rng(0)
    if folder.exists():
        return folder
    shutil.rmtree(draft := folder.with_suffix(".draft"), ignore_errors=True)
    for name in ("nodes", "edges"):
        (draft / name).mkdir(parents=True)
    for start in range(0, nodes, _FILE_ROWS // 10):
        ids = np.arange(start, min(start + _FILE_ROWS // 10, nodes))
        x = rng.standard_normal((len(ids), COLUMNS), np.float32)
        columns = {
            "id": ids,
            "x": pa.FixedSizeListArray.from_arrays(x.ravel(), COLUMNS),
            "label": pa.array((x[:, 0] > 0).astype(np.int8), mask=ids % 50 > 0),
        }
        ends = {"source": ids.repeat(10), "target": rng.integers(nodes, size=10 * len(ids))}
        for name, table in (("nodes", columns), ("edges", ends)):
            pq.write_table(pa.table(table), draft / name / f"{start}.parquet", use_dictionary=False)
    return draft.rename(folder)


def draw_day(tables: Path, edges: int, nodes: int) -> dict[str, pa.Table]:
    """New nodes that are like the first ones, and edges between any nodes."""
    rng, ids = np.random.default_rng(1), pq.read_table(tables / "nodes", columns=["id"])["id"]
    day = {}
    if nodes:
        first = next(pq.ParquetFile(min((tables / "nodes").iterdir())).iter_batches(nodes))
        names = pa.array([f"new{number}" for number in range(nodes)], ids.type)
        day["nodes"] = pa.table(first).set_column(0, "id", names)
        ids = pa.chunked_array([*ids.chunks, names])
    sources, targets = (ids.take(rows) for rows in rng.integers(len(ids), size=(2, edges)))
    return day | {"edges": pa.table({"source": sources, "target": targets})}


def run_on_copy(folder: Path, command: str, *options: object) -> tuple[Run, float]:
    """Also gives the CPU seconds."""
    shutil.rmtree(store := folder / command, ignore_errors=True)
    shutil.copytree(folder / "trained", store, copy_function=os.link)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    run = run_hopline(command, "m", *options, "--store", store)
    return run, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def greatest_difference(folder: Path) -> float:
    updated, applied = (Store(folder / name).model("m") for name in ("update", "apply"))
    assert updated.manifest.nodes == applied.manifest.nodes
    ours = updated.predictions().read_rows(updated.ids().find(applied.ids().to_arrow()))
    return float(np.abs(ours - applied.predictions().read_rows(np.arange(len(ours)))).max())


def measure(name: str, tables: Path, day: dict[str, pa.Table], folder: Path, repeats: int) -> str:
    whole, changes = [], []
    for option in ("edges", "nodes"):
        (merged := folder / option).mkdir()
        for file in (tables / option).iterdir():
            os.link(file, merged / file.name)
        whole += [f"--{option}", merged]
    run_hopline("run", "m", *whole, "--l2", 1e-6, "--epochs", 5, "--store", folder / "trained")
    for option, table in day.items():
        pq.write_table(table, path := folder / option / "today.parquet")
        changes += [f"--{option}", path]

    run_on_copy(folder, "update", *changes)  # It compiles the kernels that only an update has.
    (update, update_cpu), (apply, apply_cpu) = (
        min((run_on_copy(folder, *words) for _ in range(repeats)), key=lambda one: one[0].seconds)
        for words in (["update", *changes], ["apply", *whole])
    )
    difference = greatest_difference(folder)
    assert difference < 1e-4, difference
    growth = folder_mib(folder / "update") / folder_mib(folder / "trained") - 1
    cells = [
        name,
        f"{update.seconds:.1f} s ({update_cpu:.1f})",
        f"{apply.seconds:.1f} s ({apply_cpu:.1f})",
        f"{apply.seconds / update.seconds:.1f}",
        f"{update.output['changes']['recomputed']:,}",
        f"{growth:.2%}",
        f"{difference:.0e}",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("graph", help="sparse, or a shape such as reddit or reddit2x0.2")
    parser.add_argument("--nodes", type=int, default=10_000_000, help="of the sparse graph")
    parser.add_argument("--edges", type=int, default=100, help="that the sparse graph gains")
    parser.add_argument("--repeats", type=int, default=1, help="of each command; the best counts")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the stores in")
    options = parser.parse_args()
    if options.graph == "sparse":
        tables = sparse_graph(options.nodes)
        day = draw_day(tables, options.edges, 0)
    else:
        tables = graphs.folder(options.graph)
        sizes = (
            sum(pq.read_metadata(file).num_rows for file in (tables / name).iterdir())
            for name in ("edges", "nodes")
        )
        day = draw_day(tables, *(round(SHARE * size) for size in sizes))
    with TemporaryDirectory(dir=graphs.DATA) as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        row = measure(tables.name, tables, day, folder, options.repeats)
    print("| Graph | `update` (CPU) | `apply` (CPU) | Ratio | Scored | Growth | Difference |")
    print(f"|---|---|---|---|---|---|---|\n{row}")


if __name__ == "__main__":
    main()
