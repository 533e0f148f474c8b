"""Whole commands: beside the peers, on one core and on two, and within a memory budget."""

import compileall
import math
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import zarr

from benchmarks import graphs, release
from benchmarks.measure import Run, folder_mib, medians, run_hopline, run_python

Figures = dict[str, Any]

BUDGETS_MIB = {"reddit": 1024, "products": 2048, "reddit2x10": 2048}
GCN_BUDGET_MIB = 2048
PEERS = ["expert", "release", "usual"]
HALF = ["--precision", "half"]
MOST_ACCURACY_LOST = 0.002


@contextmanager
def empty_store() -> Iterator[Path]:
    with TemporaryDirectory(dir=graphs.DATA) as folder:
        yield Path(folder)


def _figures(run: Run) -> Figures:
    stages: dict[str, float] = {}
    for stage, seconds, _ in (line.rsplit(None, 2) for line in run.log.splitlines()):
        stages[stage] = round(stages.get(stage, 0) + float(seconds), 1)
    figures = {"seconds": run.seconds, "peak_mib": run.peak_mib, "stages": stages}
    if model := run.output.get("model"):
        figures["accuracy"] = model["metrics"]["test"]["accuracy"]
        figures["passes"] = model["training"]["passes"]
    print(f"  {figures}", file=sys.stderr, flush=True)
    return figures


def compile_kernels(with_release: bool) -> None:
    """Python and numba compile once for an install, and that is not timed."""
    for checkout in [Path.cwd(), *([release.worktree()] if with_release else [])]:
        for folder in ("hopline", "service", "storage", "workers"):
            compileall.compile_dir(checkout / folder, quiet=1)
        _whole_run(graphs.table_options("reddit2x0.2"), checkout)
    _whole_run([*graphs.table_options("reddit2x0.2"), *HALF])


def _whole_run(tables: list[object], checkout: Path | None = None) -> Figures:
    with empty_store() as store:
        return _figures(run_hopline("run", "g", *tables, "--store", store, checkout=checkout))


def _script(module: str, name: str) -> Figures:
    run = run_python("-m", f"benchmarks.{module}", graphs.folder(name))
    accuracy = run.output["test_accuracy"]
    return {"seconds": run.seconds, "peak_mib": run.peak_mib, "accuracy": accuracy}


def _in_turn(runs: dict[str, Callable[[], Figures]], repeats: int, once_over: float) -> Figures:
    """Each one's median time, and the other figures of its last run."""
    last: Figures = {}

    def timed(label: str) -> float:
        last[label] = runs[label]()
        return float(last[label]["seconds"])

    times = medians({label: partial(timed, label) for label in runs}, repeats, once_over)
    return {label: last[label] | found for label, found in times.items()}


def beside_the_peers(name: str, peers: list[str], repeats: int, once_over: float) -> Figures:
    """From the Parquet files to a trained model, each time in a new process and an empty store."""
    tables = graphs.table_options(name)
    runs = {
        "hopline": partial(_whole_run, tables),
        "half": partial(_whole_run, [*tables, *HALF]),
        "expert": partial(_script, "expert_script", name),
        "release": lambda: _whole_run(tables, release.worktree()),
        "usual": partial(_script, "peer_script", name),
    }
    wanted = {label: runs[label] for label in ["hopline", "half", *peers]}
    found = _in_turn(wanted, repeats, once_over)
    if (lost := found["hopline"]["accuracy"] - found["half"]["accuracy"]) > MOST_ACCURACY_LOST:
        raise AssertionError(f"Half precision loses {lost:.4f} of accuracy on {name}")
    return found


def beside_the_release(edges: Path, nodes: Path, repeats: int) -> Figures:
    """A run on a small graph, where most of the time goes to starting up."""
    tables: list[object] = ["--edges", edges.resolve(), "--nodes", nodes.resolve()]
    runs = {
        "hopline": partial(_whole_run, tables),
        "release": partial(_whole_run, tables, release.worktree()),
    }
    for compile_its_kernels in runs.values():
        compile_its_kernels()
    return _in_turn(runs, repeats, math.inf)


def by_workers(name: str, repeats: int, once_over: float) -> Figures:
    """The propagate stage, from the store to the store."""
    with empty_store() as store:
        graph = run_hopline("ingest", "g", *graphs.table_options(name), "--store", store)

        def stage(workers: int) -> float:
            shutil.rmtree(store / "features", ignore_errors=True)
            run = run_hopline("propagate", "g", "--store", store, "--workers", workers)
            return float(_figures(run)["stages"]["Propagating"])

        times = medians({"one": partial(stage, 1), "two": partial(stage, 2)}, repeats, once_over)
        return times | {"edges": graph.output["graph"]["edges"]}


def within_budget(name: str) -> Figures:
    """A whole run under a budget. Its features must equal those of a propagation without one."""
    budget = ["--memory", f"{BUDGETS_MIB[name]}MiB"]
    with empty_store() as store:
        run = run_hopline("run", "g", *graphs.table_options(name), "--store", store, *budget)
        figures = _figures(run) | {"budget_mib": BUDGETS_MIB[name]}
        values = Path(run.output["features"]["url"])
        bounded = values.rename(store / "bounded")
        shutil.rmtree(store / "features")

        estimate = run_hopline("estimate", "g", "--store", store).output
        free = _figures(run_hopline("propagate", "g", "--store", store))
        free["disk_mib"] = folder_mib(store / "features")
        error = _largest_difference(bounded, values)
        if not error <= 1e-5:
            raise AssertionError(f"Under a budget, {name}'s features are off by {error:.1e}")
        figures |= {"edges": run.output["graph"]["edges"], "error": error}
        figures |= {"estimate": estimate, "unbounded": free}
        if name == "reddit":
            options = ["--model", "sampled-gcn", "--epochs", 2, "--memory", f"{GCN_BUDGET_MIB}MiB"]
            gcn = _figures(run_hopline("train", "g", "--store", store, *options))
            figures["sampled-gcn"] = gcn | {"budget_mib": GCN_BUDGET_MIB}
    return figures


def _largest_difference(first: Path, second: Path) -> float:
    """As a share of its column's largest magnitude."""
    a, b = (zarr.open_array(path, mode="r") for path in (first, second))
    difference, magnitude = np.zeros((2, a.shape[1]))
    for start in range(0, a.shape[0], 4 * a.chunks[0]):
        ours, theirs = (array[start : start + 4 * a.chunks[0]] for array in (a, b))
        difference = np.maximum(difference, np.abs(ours - theirs).max(0))
        magnitude = np.maximum(magnitude, np.abs(theirs).max(0))
    return float((difference / magnitude).max())
