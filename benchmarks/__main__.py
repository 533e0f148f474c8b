"""Run the benchmarks, and print their tables as docs/performance.md has them."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks import graphs, processes, report
from benchmarks.measure import run_python

SMALL = "reddit2x0.01"
PARTS = {
    "hops": graphs.SHAPES + graphs.VARIANTS,
    "runs": graphs.SHAPES,
    "start": ["small"],
    "workers": ["reddit2", "reddit"],
    "budgets": list(processes.BUDGETS_MIB),
}


def measure(part: str, name: str, arguments: argparse.Namespace) -> object:
    repeats, once_over = arguments.repeats, arguments.once_over
    if part == "hops":
        run = run_python("-m", "benchmarks.hops", name, repeats, once_over, *arguments.peers)
        print(run.log, file=sys.stderr, end="")
        return run.output
    if part == "runs":
        return processes.beside_the_peers(name, arguments.peers, repeats, once_over)
    if part == "start":
        tables = arguments.small or [graphs.folder(SMALL) / table for table in ("edges", "nodes")]
        return processes.beside_the_release(*tables, repeats)
    if part == "workers":
        return processes.by_workers(name, repeats, once_over)
    return processes.within_budget(name)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=list(PARTS))
    parser.add_argument("--graphs", nargs="+", help="default: all of each part's")
    parser.add_argument("--peers", nargs="+", choices=processes.PEERS, default=processes.PEERS)
    parser.add_argument(
        "--small", nargs=2, type=Path, metavar=("EDGES", "NODES"),
        help=f"the tables of the part 'start'; default: {SMALL}",
    )  # fmt: skip
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--once-over", type=float, default=float("inf"), metavar="SECONDS",
        help="don't repeat what takes longer than this",
    )  # fmt: skip
    parser.add_argument("--chart", type=Path, default=graphs.DATA / "performance.png")
    arguments = parser.parse_args()

    graphs.DATA.mkdir(parents=True, exist_ok=True)
    saved = graphs.DATA / "results.json"
    results = json.loads(saved.read_text()) if saved.exists() else {}
    if {"runs", "start", "workers", "budgets"} & set(arguments.parts):
        processes.compile_kernels("release" in arguments.peers)
    for part in arguments.parts:
        for name in [name for name in PARTS[part] if name in (arguments.graphs or [name])]:
            print(f"{part}: {name}", file=sys.stderr, flush=True)
            found = measure(part, name, arguments)
            results.setdefault(part, {})[name] = found
            saved.write_text(json.dumps(results, indent=1))
    print(report.tables(results))
    report.chart(results, arguments.chart)


main()
