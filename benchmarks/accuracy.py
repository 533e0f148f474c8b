"""Each model's test quality on public graphs, with its defaults, for docs/performance.md.

    python -m benchmarks.accuracy [--graphs cora citeseer] [--models gcn gat] [--resume]

The graphs are read from HOPLINE_TEST_DATA. It exits with 1 if a mean is below its floor.
"""

import argparse
import json
import os
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import hopline
from benchmarks import graphs

PUBLIC = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data"))
SAVED = graphs.DATA / "accuracy.json"
SEEDS = range(5)

GRAPHS: dict[str, dict[str, Any]] = {
    name: {"edges": PUBLIC / name / "edges.csv", "nodes": PUBLIC / name / "nodes.parquet"}
    for name in ("cora", "citeseer")
} | {
    "minesweeper": {"dataset": PUBLIC / "npz/minesweeper.npz"},
    "facebook": {
        "edges": PUBLIC / "facebook/edges.csv",
        "nodes": [PUBLIC / "facebook/target.csv", PUBLIC / "facebook/features.json"],
        "label_column": "page_type",
        "ignore_column": ["facebook_id", "page_name"],
    },
}
FLOORS: dict[str, dict[str, float]] = {
    "linear": {"cora": 0, "citeseer": 0},
    "mlp": {"cora": 0, "citeseer": 0},
    "sgc": {"cora": 80.5, "citeseer": 71.5, "minesweeper": 0, "facebook": 0},
    "ssgc": {"cora": 82.0, "citeseer": 72.0},
    "sign": {"cora": 0, "citeseer": 0},
    "gcn": {"cora": 80.8, "citeseer": 70.0},
    "gat": {"cora": 81.8, "citeseer": 70.5},
    "appnp": {"cora": 82.3, "citeseer": 71.0},
    "mixhop": {"cora": 80.5, "citeseer": 69.5},
    "sampled-gcn": {"cora": 80.0, "citeseer": 69.5},
    "sage": {"cora": 79.5, "citeseer": 68.5},
    "sage-gcn": {"cora": 0, "citeseer": 0},
    "fastgcn": {"cora": 78.5, "citeseer": 67.5},
}
"""Where each model is run, and the least mean in percent. Two classes are scored by ROC AUC."""
OPTIONS = {"sage-gcn": {"model": "sage", "aggregator": "gcn"}}

Results = dict[str, dict[str, float]]
"""The score in each split, under `MODEL GRAPH SEED`."""


def measure(results: Results, models: list[str], names: list[str]) -> Iterator[str]:
    """Fill in what `results` lacks, and give each key once it is saved."""
    with TemporaryDirectory() as folder:
        # One core gives the same figures on a machine with any number of them.
        session, ingested = hopline.open(folder, workers=1), set()
        cells = ((model, name) for model in models for name in names if name in FLOORS[model])
        for model, name, seed in ((*cell, seed) for cell in cells for seed in SEEDS):
            if (key := f"{model} {name} {seed}") in results:
                continue
            if name not in ingested:
                session.ingest(name, **GRAPHS[name])
                ingested.add(name)
            found = session.train(name, seed=seed, **OPTIONS.get(model, {"model": model}))["model"]
            splits = found["metrics"].keys() - {"baselines"}
            results[key] = {split: found["metrics"][split]["score"] for split in sorted(splits)}
            SAVED.write_text(json.dumps(results, indent=1))
            yield key


def scores(results: Results, model: str, name: str) -> list[float]:
    """Empty unless every seed has been run."""
    keys = [f"{model} {name} {seed}" for seed in SEEDS]
    return [100 * results[key]["test"] for key in keys] if results.keys() >= {*keys} else []


def table(results: Results) -> Iterator[str]:
    yield f"| | {' | '.join(name.title() for name in GRAPHS)} |"
    yield "|---" * (len(GRAPHS) + 1) + "|"
    for model in FLOORS:
        found = (scores(results, model, name) for name in GRAPHS)
        cells = (
            f"{statistics.mean(s):.1f} ± {statistics.stdev(s):.1f}" if s else "" for s in found
        )
        yield f"| `{model}` | {' | '.join(cells)} |"


def misses(results: Results) -> Iterator[str]:
    for model, floors in FLOORS.items():
        for name, floor in floors.items():
            if (found := scores(results, model, name)) and statistics.mean(found) < floor - 1e-9:
                yield f"{model} on {name}: {statistics.mean(found):.2f} is below {floor}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--models", nargs="+", choices=FLOORS, default=list(FLOORS))
    parser.add_argument("--resume", action="store_true", help="keep the runs that were saved")
    arguments = parser.parse_args()
    if not PUBLIC.is_dir():
        parser.error(f"there is no public data at {PUBLIC}: set HOPLINE_TEST_DATA")
    SAVED.parent.mkdir(parents=True, exist_ok=True)
    results = json.loads(SAVED.read_text()) if arguments.resume and SAVED.exists() else {}
    for key in measure(results, arguments.models, arguments.graphs):
        print(key, results[key], file=sys.stderr, flush=True)
    print("\n".join(table(results)))
    sys.exit("\n".join(misses(results)) or None)


if __name__ == "__main__":
    main()
