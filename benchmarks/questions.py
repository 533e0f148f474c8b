"""Questions: a month of real days replayed, and a million customers within a budget.

    python -m benchmarks.questions [--parts days scale] [--customers 1000000] [--memory 2GiB]

`days` gives the last 30 days of `retail` to `update` as raw rows, with `train --like` each week,
and holds each day's answers against those of `apply` on all the rows so far. The data is read from
HOPLINE_TEST_DATA. `scale` runs a question on generated tables with 25 rows a customer and 24
cutoffs. It exits with 1 if the answers differ, or if the peak passes the budget.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ByteSize, TypeAdapter

import hopline
from benchmarks import graphs
from benchmarks.make_payments import MONTH, START, ids
from benchmarks.measure import MIB, run_hopline
from benchmarks.processes import empty_store

RETAIL = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data")) / "retail"
MONTHS, ROWS_A_CUSTOMER = 25, 25
CONFIG = """\
[graph]
predict = "customers"

[graph.tables.orders]
path = "orders"
time_column = "placed_at"
links = { customer = "customers" }

[question]
target = "count(orders) = 0"
horizon = "30d"
"""


def replay(days: int, model: str, hops: int) -> bool:
    lines, config = pd.read_parquet(RETAIL / "lines.parquet"), RETAIL / "hopline.toml"
    dates = lines["InvoiceDate"].dt.normalize()
    first = dates.max() - pd.Timedelta(days=days - 1)
    print(
        "| Day | Rows | Update, s | Apply, s | Largest gap | Served | Fared |\n" + "|---" * 7 + "|"
    )
    worst = 0.0
    with empty_store() as store:
        session = hopline.open(store)
        earlier = {"lines": lines[dates < first]}
        session.run("churn", config=config, tables=earlier, model=model, hops=hops)
        for number, day in enumerate(pd.date_range(first, dates.max()), 1):
            if len(rows := lines[dates == day]):
                began = time.perf_counter()
                result = session.update("churn", rows={"lines": rows})
                middle, version = time.perf_counter(), result["model"]["version"]
                whole = {"lines": lines[dates <= day]}
                applied = session.apply("churn", config=config, tables=whole, live=False)
                seconds = f"{middle - began:.1f} | {time.perf_counter() - middle:.1f}"
                gap = _gap(session, version, applied["model"]["version"])
                session.delete("model", "churn", version=applied["model"]["version"])
                worst = max(worst, gap if result["live"] else np.inf)
                fared = [f"{one['figures']['roc_auc']:.3f}" for one in result["model"]["outcomes"]]
                cells = f"{gap:.1e} | {'yes' if result['live'] else 'no'} | {' '.join(fared[-1:])}"
                print(f"| {day:%Y-%m-%d} | {len(rows):,} | {seconds} | {cells} |", flush=True)
            if number % 7 == 0 and not session.train("churn", like="churn")["live"]:
                worst = np.inf
    return worst < 1e-6


def _gap(session: Any, *versions: int) -> float:
    """Infinite where they don't have the same customers."""
    frames = (session.predict("churn", frame=True, version=version) for version in versions)
    ours, theirs = (frame.set_index("node").filter(like="true").iloc[:, 0] for frame in frames)
    return float((ours - theirs).abs().fillna(np.inf).max())


def write_shop(folder: Path, customers: int) -> None:
    """Each customer buys at a pace of their own until they leave. It is for time and memory."""
    rng = np.random.default_rng(0)
    pace, leaves = rng.gamma(2, size=customers), rng.uniform(6, 3 * MONTHS, customers)
    (folder / "orders").mkdir(parents=True, exist_ok=True)
    for month in range(MONTHS):
        weights, count = pace * (leaves > month), ROWS_A_CUSTOMER * customers // MONTHS + 1
        seconds = np.sort(np.append(rng.integers(MONTH, size=count - 2), [0, MONTH]))
        orders = {
            "customer": ids("c", rng.choice(customers, count, p=weights / weights.sum())),
            "placed_at": START + month * MONTH + seconds,
            "amount": rng.lognormal(3, 1, count).round(2),
            "channel": pa.array(["web", "app", "shop"]).take(rng.integers(3, size=count)),
        }
        pq.write_table(pa.table(orders), folder / "orders" / f"{month:02}.parquet")
    (folder / "hopline.toml").write_text(CONFIG)


def scale(customers: int, memory: str) -> bool:
    if not (config := graphs.DATA / f"shop{customers}" / "hopline.toml").exists():
        write_shop(config.parent, customers)
    with empty_store() as store:
        run = run_hopline("run", "churn", "--config", config, "--memory", memory, "--store", store)
    report, auc = run.output["graph"]["report"], run.output["model"]["metrics"]["test"]["roc_auc"]
    print(run.log, report["question"]["sentence"], sep="", file=sys.stderr)
    print("| Customers | Rows | Seconds | Peak MiB | Test ROC AUC |\n" + "|---" * 5 + "|")
    sizes = " | ".join(f"{table['rows']:,}" for table in report["tables"])
    print(f"| {sizes} | {run.seconds:.0f} | {run.peak_mib:,} | {auc:.3f} |")
    return run.peak_mib * MIB <= TypeAdapter(ByteSize).validate_python(memory)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.questions", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["days", "scale"], default=["days", "scale"])
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--model", default="sgc", help="that of the part days")
    parser.add_argument("--hops", type=int, default=1, help="those of the part days")
    parser.add_argument("--customers", type=int, default=1_000_000)
    parser.add_argument("--memory", default="2GiB", help="the budget of the part scale")
    arguments = parser.parse_args()
    graphs.DATA.mkdir(parents=True, exist_ok=True)
    days = arguments.days, arguments.model, arguments.hops
    met = [replay(*days)] if "days" in arguments.parts else []
    met += [scale(arguments.customers, arguments.memory)] if "scale" in arguments.parts else []
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
