"""A whole `run` on linked tables with no options: its CPU time and its test figures.

    python -m benchmarks.choosing [--parts retail others crowded hub estimate] [--repeats 3]
    python -m benchmarks.choosing --parts requests --store s3://BUCKET/EMPTY

Each time is the median of whole processes on one core. It fails if a target is missed.
"""

import argparse
import os
import resource
import statistics
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import graphs, make_links
from benchmarks.linked import tables as payments
from benchmarks.measure import run_hopline, run_python
from benchmarks.processes import empty_store

DATA = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data")).resolve()
HUB_CUSTOMERS = 3000
_PROPAGATE = """
import json, sys, time, hopline
session = hopline.open(sys.argv[1])
session.ingest("g", config=sys.argv[2])
session.propagate("g", hops=1, max_features=8)  # which loads the kernels
estimate, start = session.estimate("g")["cpu_seconds"], time.process_time()
session.propagate("g")
print(json.dumps({"ratio": estimate / (time.process_time() - start)}))
"""
_REQUESTS = """
import json, sys, hopline, obstore
counts = {"requests": 0, "bytes": 0}
def count(name, size=lambda found: 0):
    call = getattr(obstore, name)
    def counted(*given, **options):
        counts["requests"] += 1
        found = call(*given, **options)
        counts["bytes"] += size(found)
        return found
    setattr(obstore, name, counted)
count("get", lambda found: found.meta["size"])
count("get_range", len)
for name in "put copy head list list_with_delimiter delete".split():
    count(name)
hopline.open(sys.argv[1]).run("g", config=sys.argv[2])
print(json.dumps(counts))
"""

Row = tuple[str, float, float, float]
"""What was measured, its value, and the least and the most that meet the target."""


def _cpu(work: Callable[[], dict], repeats: int) -> tuple[float, dict]:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    seconds = []
    for _ in range(repeats):
        start, output = used(), work()
        seconds.append(used() - start)
    return statistics.median(seconds), output


def _run(folder: Path, *options: str) -> dict:
    with empty_store() as store:
        config = "--config", folder / "hopline.toml"
        return run_hopline("run", "g", *config, *options, "--store", store).output["model"]


def _generated(name: str, write: Callable[[Path], None]) -> Path:
    if not ((folder := graphs.DATA / name) / "hopline.toml").exists():
        write(folder)
    return folder


def _crowded() -> Path:
    return _generated("crowded", make_links.write_crowded)


def _hub(customers: int) -> Path:
    return _generated(f"hub{customers}", partial(make_links.write_hub, size=customers))


def _ratio(name: str, seconds: float, peer: float, most: float) -> Row:
    return f"{name}: {seconds:.1f} s over {peer:.1f} s", seconds / peer, 0, most


def retail(repeats: int) -> Iterator[Row]:
    questions = {
        "churn": ([], {"roc_auc": (0.73, 1)}),
        "spend": (["--target", "sum(lines.amount)"], {"r2": (0.42, 1), "mae": (0, 316)}),
    }
    for name, (options, targets) in questions.items():
        script = "-m", "benchmarks.retail_script", DATA / "retail" / "lines.parquet", name
        peer, theirs = _cpu(lambda script=script: run_python(*script).output, repeats)
        seconds, model = _cpu(partial(_run, DATA / "retail", *options), repeats)
        yield _ratio(f"Retail {name}, beside the script", seconds, peer, 4)
        for metric, ends in targets.items():
            what = f"Retail {name}: test {metric}, where the script has {theirs[metric]:.4f}"
            yield what, model["metrics"]["test"][metric], *ends


def others(repeats: int) -> Iterator[Row]:
    """The least figure is 0.005 below that of release 0.2.0, and on stack that of the script."""
    for name, options, metric, ends in [
        ("dblp", [], "accuracy", (0.947, 1)),
        ("f1", ["--label-horizon", "30d"], "roc_auc", (0.827, 1)),
        ("stack", [], "roc_auc", (0.855, 0.87)),
    ]:
        seconds, model = _cpu(partial(_run, DATA / name, *options), repeats)
        yield f"{name}: test {metric}, in {seconds:.1f} s", model["metrics"]["test"][metric], *ends


def crowded(repeats: int) -> Iterator[Row]:
    def demo() -> dict:
        with empty_store() as folder:
            return run_hopline("demo", "--tables", "--store", "store", checkout=folder).output

    seconds, peer = (_cpu(work, repeats)[0] for work in (partial(_run, _crowded()), demo))
    yield _ratio("32 links: run, beside the demo", seconds, peer, 3)
    with empty_store() as store:
        run_hopline("run", "g", "--config", _crowded() / "hopline.toml", "--store", store)

        def ask(command: str) -> dict:
            return run_hopline(command, "g", "deals0", "--store", store).output

        seconds, peer = (_cpu(partial(ask, one), repeats)[0] for one in ("explain", "predict"))
    yield _ratio("32 links: explain, beside predict", seconds, peer, 4)


def hub(repeats: int) -> Iterator[Row]:
    folders = _hub(10 * HUB_CUSTOMERS), _hub(HUB_CUSTOMERS)
    large, small = (_cpu(partial(_run, folder), repeats)[0] for folder in folders)
    yield _ratio("The hub: ten times the rows", large, small, 15)


def estimate(_: int) -> Iterator[Row]:
    for folder in (_crowded(), _hub(10 * HUB_CUSTOMERS), payments(20_000), DATA / "f1"):
        with empty_store() as store:
            found = run_python("-c", _PROPAGATE, store, folder / "hopline.toml").output
        yield f"{folder.name}: estimate over the time of propagate", found["ratio"], 0.5, 2


def requests(store: str) -> Iterator[Row]:
    """The limits are a quarter of what release 0.2.0 took on 5 MB of tables."""
    found = run_python("-c", _REQUESTS, store, DATA / "retail" / "hopline.toml").output
    yield "Retail on S3: requests", found["requests"], 0, 1500
    yield "Retail on S3: MB read", found["bytes"] / 1e6, 0, 450


PARTS = {part.__name__: part for part in (retail, others, crowded, hub, estimate)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.choosing", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=[*PARTS, "requests"], default=[*PARTS])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--store", help="for the part requests, with the AWS_* variables set")
    arguments = parser.parse_args()
    if "requests" in arguments.parts and not arguments.store:
        parser.error("The part requests needs --store.")
    graphs.DATA.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print("Compiling", file=sys.stderr)
    _run(_hub(HUB_CUSTOMERS))
    print("| Measured | Value | Target | Met |\n|---|---|---|---|")
    missed = False
    for part in arguments.parts:
        rows = PARTS[part](arguments.repeats) if part in PARTS else requests(arguments.store)
        for what, value, least, most in rows:
            met = least <= value <= most
            missed |= not met
            target = f"{least} to {most}"
            print(f"| {what} | {value:.4g} | {target} | {'Yes' if met else 'No'} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
