"""`--model auto` beside its targets, and beside a script with neighbour statistics and LightGBM.

    python -m benchmarks.auto quality [--data tolokers regions] [--seeds 0 1 2]
    python -m benchmarks.auto time [--repeats 3]
    python -m benchmarks.auto large

It prints tables for docs/performance.md, and exits with 1 on a missed target. Public graphs are
read from HOPLINE_TEST_DATA.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import hopline
from benchmarks import accuracy, graphs, make_regressions, trees_script
from benchmarks.accuracy import PUBLIC
from benchmarks.measure import medians, run_hopline, run_python
from benchmarks.processes import empty_store
from hopline.cli.describe_training import describe_candidates


class Data(NamedTuple):
    graph: dict[str, Any]
    metric: str
    target: float
    training: dict[str, Any] = {}


class Row(NamedTuple):
    cells: list[str]
    met: bool


TOLOKERS = {"edges": PUBLIC / "tolokers/edges.parquet", "nodes": PUBLIC / "tolokers/nodes.csv"}
CHAMELEON = {
    "edges": PUBLIC / "chameleon/edges.csv",
    "nodes": [PUBLIC / "chameleon/target.csv", PUBLIC / "chameleon/features.csv"],
    "label_column": "target",
}
REGRESSION = {"task": "regression"}
F1 = {"config": PUBLIC / "f1/hopline.toml"}
NEXT_30_DAYS = {"label_horizon": "30d"}
DATA = {
    "tolokers": Data(TOLOKERS, "roc_auc", 0.855),
    "minesweeper": Data(accuracy.GRAPHS["minesweeper"], "roc_auc", 0.92),
    "chameleon": Data(CHAMELEON, "r2", 0.72, REGRESSION | {"log_target": True}),
    "facebook": Data(accuracy.GRAPHS["facebook"], "accuracy", 0.953),
    "cora": Data(accuracy.GRAPHS["cora"], "accuracy", 0.835),
    "citeseer": Data(accuracy.GRAPHS["citeseer"], "accuracy", 0.73),
    "dblp": Data({"config": PUBLIC / "dblp/hopline.toml"}, "accuracy", 0.948),
    "f1": Data(F1, "roc_auc", 0.83, NEXT_30_DAYS),
    "f1-2010": Data(F1 | {"as_of": "2010-01-01"}, "roc_auc", 0.726, NEXT_30_DAYS),
}
LARGE_BUDGET_MIB = 4096


def quality(names: list[str], seeds: list[int]) -> Iterator[Row]:
    """A generated regression's target is the script's figure, with label features or without."""
    yield Row(["Data", "Test figure", "`auto`", "Target"], True)
    for name in names:
        with TemporaryDirectory() as folder:
            data = DATA.get(name) or _generated(name, Path(folder, "tables"))
            # One core gives the same figures on a machine with any number of them.
            session = hopline.open(Path(folder, "store"), workers=1)
            session.ingest(name, **data.graph)
            mean = statistics.mean(_test(session, name, data, seed) for seed in seeds)
        cells = [name, f"`{data.metric}`", f"{mean:.3f}", f"{data.target:.3f}"]
        yield Row(cells, round(mean, 3) >= round(data.target, 3))


def _generated(name: str, folder: Path) -> Data:
    make_regressions.write(name, folder)
    best = max(trees_script.run(folder, True, labels)["r2"] for labels in (True, False))
    tables = {"edges": folder / "edges.csv", "nodes": folder / "nodes.csv"}
    return Data(tables, "r2", best, REGRESSION)


def _test(session: Any, name: str, data: Data, seed: int) -> float:
    start = time.process_time()
    found = session.train(name, model="auto", seed=seed, **data.training)["model"]
    figure, seconds = found["metrics"]["test"][data.metric], time.process_time() - start
    print(f"{name}, seed {seed}: {figure:.4f} in {seconds:.1f} CPU seconds", file=sys.stderr)
    print(
        *describe_candidates(found["training"]["tried"], found["metric"]), sep="\n", file=sys.stderr
    )
    return float(figure)


def timing(repeats: int) -> Iterator[Row]:
    """Whole processes, each on an empty store."""
    yield Row(["Data", "Run", "Seconds", "Beside", "Seconds", "Ratio", "Target"], True)
    _run("tolokers", "auto")  # numba compiles once for an install
    script = partial(run_python, "-m", "benchmarks.trees_script", PUBLIC / "tolokers")
    races = [
        ("tolokers", "the script", lambda: script().seconds, {"trees": 3, "auto": 15}),
        ("facebook", "`sgc`", partial(_run, "facebook", "sgc"), {"auto": 10}),
    ]
    for name, peer, run_peer, targets in races:
        contestants = {peer: run_peer} | {model: partial(_run, name, model) for model in targets}
        found = medians(contestants, repeats, float("inf"))
        for model, target in targets.items():
            own, other = found[model]["seconds"], found[peer]["seconds"]
            cells = [name, f"`{model}`", f"{own:.1f}", peer, f"{other:.1f}", f"{own / other:.1f}"]
            yield Row([*cells, str(target)], own <= target * other)


def _run(name: str, model: str) -> float:
    flags = [
        part
        for option, values in DATA[name].graph.items()
        for value in (values if isinstance(values, list) else [values])
        for part in ("--" + option.replace("_", "-"), value)
    ]
    with TemporaryDirectory() as store:
        return run_hopline("run", name, *flags, "--model", model, "--store", store).seconds


def large() -> Iterator[Row]:
    """`products`, with the classes of even number as one class and the others as another."""
    yield Row(["Seconds", "Peak MiB", "Budget", "Columns", "Rounds", "Test `roc_auc`"], True)
    source = graphs.folder("products")
    with empty_store() as folder:
        nodes = pq.read_table(source / "nodes", columns=["id", "label"])
        odd = pc.match_substring_regex(nodes["label"].cast(pa.string()), "[13579]$")
        pq.write_table(pa.table({"id": nodes["id"], "odd": odd}), folder / "odd.parquet")
        run = run_hopline(
            "run", "g", *graphs.table_options("products"), "--nodes", folder / "odd.parquet",
            "--label-column", "odd", "--ignore-column", "label", "--model", "trees",
            "--memory", f"{LARGE_BUDGET_MIB}MiB", "--store", folder / "store",
        )  # fmt: skip
    print(run.log, file=sys.stderr)
    model = run.output["model"]
    sizes = [run.peak_mib, LARGE_BUDGET_MIB, run.output["features"]["columns"]]
    counts = [f"{count:,}" for count in (round(run.seconds), *sizes, *model["training"]["rounds"])]
    auc = model["metrics"]["test"]["roc_auc"]
    yield Row([*counts, f"{auc:.3f}"], run.peak_mib <= LARGE_BUDGET_MIB)


def main() -> None:
    names = [*DATA, *make_regressions.KINDS]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.auto", description=__doc__)
    parser.add_argument("part", choices=["quality", "time", "large"])
    parser.add_argument("--data", nargs="+", choices=names, default=names)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    rows = {
        "quality": quality(arguments.data, arguments.seeds),
        "time": timing(arguments.repeats),
        "large": large(),
    }[arguments.part]
    missed = []
    for place, row in enumerate(rows):
        print(f"| {' | '.join(row.cells)} |", flush=True)
        if not place:
            print("|---" * len(row.cells) + "|")
        if not row.met:
            missed.append(f"Missed: {', '.join(row.cells)}")
    sys.exit("\n".join(missed) or None)


if __name__ == "__main__":
    main()
