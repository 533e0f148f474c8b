"""Linked tables to features: beside a script that is written for them, and at 25 times the size.

    python -m benchmarks.linked [--parts speed scale] [--accounts 1000000] [--memory 2GiB]

Each time is that of a whole process, from the Parquet files to the stored features of two hops.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

from benchmarks import graphs
from benchmarks.make_payments import write_tables
from benchmarks.measure import Run, medians, run_python
from benchmarks.processes import empty_store

ACCOUNTS = 40_000
_TO_FEATURES = """
import json, sys, hopline
session = hopline.open(sys.argv[1], **json.loads(sys.argv[3]))
session.ingest("g", config=sys.argv[2])
print(json.dumps(session.propagate("g")))
"""


def tables(accounts: int) -> Path:
    folder = graphs.DATA / f"payments{accounts}"
    if not (folder / "hopline.toml").exists():
        write_tables(folder, accounts)
    return folder


def to_features(folder: Path, **compute: str) -> Run:
    with empty_store() as store:
        return run_python("-c", _TO_FEATURES, store, folder / "hopline.toml", json.dumps(compute))


def speed(folder: Path, repeats: int) -> None:
    peaks = {}

    def seconds(name: str) -> float:
        script = partial(run_python, "-m", "benchmarks.linked_script")
        run = (to_features if name == "Hopline" else script)(folder)
        peaks[name] = run.peak_mib
        return run.seconds

    found = medians({name: partial(seconds, name) for name in ("Hopline", "Script")}, repeats, 30)
    print("| Tables to features | Seconds | Times Hopline's | Peak MiB |\n|---|---|---|---|")
    for name, one in found.items():
        ratio = one["seconds"] / found["Hopline"]["seconds"]
        print(f"| {name} | {one['seconds']:.1f} | {ratio:.1f} | {peaks[name]:,} |")


def scale(folders: list[Path], memory: str) -> None:
    print("| Rows | Features | Seconds | Microseconds a row | Peak MiB |\n|---|---|---|---|---|")
    for run in (to_features(folder, memory=memory) for folder in folders):
        rows = sum(table["rows"] for table in run.output["graph"]["report"]["tables"])
        figures = f"{run.seconds:.1f} | {1e6 * run.seconds / rows:.1f} | {run.peak_mib:,}"
        print(f"| {rows:,} | {run.output['features']['columns']} | {figures} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.linked", description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["speed", "scale"], default=["speed", "scale"]
    )
    parser.add_argument("--accounts", type=int, default=25 * ACCOUNTS, help="of the large tables")
    parser.add_argument("--memory", default="2GiB", help="the budget of the part scale")
    parser.add_argument("--tables", type=Path, help="a folder in place of the small tables")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    small = arguments.tables or tables(ACCOUNTS)
    print("Compiling", file=sys.stderr)
    to_features(tables(1000))
    if "speed" in arguments.parts:
        speed(small, arguments.repeats)
    if "scale" in arguments.parts:
        scale([small, tables(arguments.accounts)], arguments.memory)


if __name__ == "__main__":
    main()
