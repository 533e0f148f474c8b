"""Replay the last days of two real databases, as they were and broken, and count what is held back.

    python -m benchmarks.gates [retail] [stack] [--days 60] [--break-every 1] [--export-every 10]

The labels are a table made here: each day a part of the customers, or users, is asked about, and
their rows are given again with a label once the horizon is over. Each broken day is an update of
the version that the honest day builds on. Faults of a whole export cost a whole ingest each, so
they are tried less often, beside a `run` on the honest export. The data is read from
HOPLINE_TEST_DATA. It exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hopline

DATA = Path(os.environ.get("HOPLINE_TEST_DATA", "../shared/data"))
DAY = pd.Timedelta(days=1)
MOST_FALSE_ALARMS = 1
MOST_TIME = 1.2
HONEST = ("honest", "honest export")
ASKED_DAYS = 240
LEAST_ROWS = 5
"""Fewer can't be judged. The shop is closed on Saturdays, and stack's last day has three posts."""
Tables = dict[str, pd.DataFrame]


@dataclass(frozen=True)
class Database:
    tables: Tables
    options: dict[str, dict[str, Any]]
    events: str
    """The table that the labels are made from, and that is broken."""
    link: str
    amount: str
    horizon: int
    active: int
    """Those with an event in so many days are asked about."""
    every: int
    """The days from one question about an entity to the next."""

    def time(self, table: str) -> str:
        return str(self.options[table]["time_column"])


def retail() -> Database:
    lines = pd.read_parquet(DATA / "retail/lines.parquet").drop(columns="Description")
    lines["CustomerID"] = lines["CustomerID"].astype("Int64")
    links = {"CustomerID": "customers", "StockCode": "products", "InvoiceNo": "invoices"}
    options = {"lines": {"time_column": "InvoiceDate", "links": links}}
    return Database({"lines": lines}, options, "lines", "CustomerID", "UnitPrice", 30, 90, 20)


def stack() -> Database:
    options: dict[str, dict[str, Any]] = {
        "users": {"time_column": "CreationDate"},
        "posts": {"time_column": "CreationDate", "links": {"OwnerUserId": "users"}},
        "badges": {"time_column": "Date", "links": {"UserId": "users"}},
        "postLinks": {
            "time_column": "CreationDate",
            "links": {"PostId": "posts", "RelatedPostId": "posts"},
        },
    }
    tables = {
        name: pd.read_csv(
            DATA / f"stack/{name}.csv.gz",
            parse_dates=[own["time_column"]],
            dtype=dict.fromkeys(own.get("links", ()), "Int64"),
        ).drop(columns="LastEditorUserId", errors="ignore")
        for name, own in options.items()
    }
    return Database(tables, options, "posts", "OwnerUserId", "ViewCount", 30, 365, 90)


def labelled_checks(base: Database, days: pd.DatetimeIndex) -> pd.DataFrame:
    """Will the entity have an event within the horizon?"""
    events = base.tables[base.events].dropna(subset=base.link)
    entities, times = events[base.link].to_numpy(np.int64), events[base.time(base.events)]
    parts = []
    for number, day in enumerate(days):
        asked = np.unique(entities[times.between(day - base.active * DAY, day, "left")])
        asked = asked[(asked + number) % base.every == 0]
        later = entities[times.between(day, day + base.horizon * DAY, "left")]
        label = np.where(np.isin(asked, later), "active", "quiet")
        ids = [f"{number}-{entity}" for entity in asked]
        parts.append(pd.DataFrame({"id": ids, "entity": asked, "at": day, "label": label}))
    return pd.concat(parts, ignore_index=True)


def rows_between(base: Database, checks: pd.DataFrame, start: Any, stop: Any) -> Tables:
    """With the checks that were asked then, and those whose labels became known."""
    found = {
        name: rows[rows[base.time(name)].between(start, stop, "left")]
        for name, rows in base.tables.items()
    }
    known = checks["at"] + base.horizon * DAY
    own = checks["at"].between(start, stop, "left") | known.between(start, stop, "left")
    found["checks"] = checks.assign(label=checks["label"].where(known < stop))[own]
    return {name: rows for name, rows in found.items() if len(rows)}


def graph_options(base: Database, tables: Tables) -> dict[str, Any]:
    target = base.options[base.events]["links"][base.link]
    options = base.options | {"checks": {"time_column": "at", "links": {"entity": target}}}
    lenient = {"unknown_nodes": "drop", "missing_time": "drop"}
    return {
        "predict": "checks",
        "tables": {name: options[name] | lenient | {"path": rows} for name, rows in tables.items()},
        "workers": 1,
    }


def broken_days(base: Database, day: Tables) -> Iterator[tuple[str, Tables]]:
    changes: dict[str, tuple[str, dict[str, Any]]] = {
        "cents": (base.events, {base.amount: lambda rows: rows[base.amount] * 100}),
        "events without a link": (base.events, {base.link: None}),
        "checks without a link": ("checks", {"entity": None}),
        "dated 1970": (base.events, {base.time(base.events): pd.Timestamp("1970-01-01")}),
        "undated": (base.events, {base.time(base.events): pd.NaT}),
    }
    for fault, (table, columns) in changes.items():
        if table in day and len(day[table]) >= LEAST_ROWS:
            yield fault, day | {table: day[table].assign(**columns)}


def exports(
    store: Any, base: Database, whole: Tables, model: dict[str, Any]
) -> Iterator[tuple[str, dict[str, Any]]]:
    cut = {name: rows[: len(rows) // 20] for name, rows in whole.items()}
    yield "export cut off", store.apply("m", **graph_options(base, cut))
    yield "another task", store.run("m", **graph_options(base, whole), **model, task="multilabel")
    labels = whole["checks"]["label"].dropna()
    random = pd.Series(np.random.default_rng(0).permutation(labels), labels.index)
    tables = whole | {"checks": whole["checks"].assign(label=random)}
    yield "random labels", store.run("m", **graph_options(base, tables), **model)
    yield "honest export", store.run("m", **graph_options(base, whole), **model)


def replay(name: str, base: Database, arguments: argparse.Namespace, store: Any) -> bool:
    last = base.tables[base.events][base.time(base.events)].max().normalize()
    asked = pd.date_range(end=last, periods=ASKED_DAYS + arguments.days)
    checks, days, ever = labelled_checks(base, asked), asked[ASKED_DAYS:], pd.Timestamp("1990")
    model = {"model": "sgc", "l2": 0.01, "max_features": 64, "label_horizon": f"{base.horizon}d"}
    store.run("m", **graph_options(base, rows_between(base, checks, ever, days[0])), **model)
    tried, held, seconds, live = Counter[str](), Counter[str](), [0.0, 0.0], 1

    def count(what: str, result: dict[str, Any]) -> None:
        tried[what] += 1
        held[what] += result["held_back"]
        if result["held_back"] == (what in HONEST):
            why = [check["detail"] for check in result["checks"] if not check["passed"]]
            print(f"{name} {day:%F}, {what}: {' '.join(why) or 'served'}", file=sys.stderr)
        if what != "honest" and result["live"]:
            store.live("m", live)

    for number, day in enumerate(days):
        rows = rows_between(base, checks, day, day + DAY)
        if number % arguments.export_every == arguments.export_every - 1:
            whole = rows_between(base, checks, ever, day + DAY)
            for fault, result in exports(store, base, whole, model):
                count(fault, result)
        for fault, tables in () if number % arguments.break_every else broken_days(base, rows):
            count(fault, store.update("m", rows=tables, version=live, workers=1))
        for gates in (False, True):
            start = time.process_time()
            result = store.update("m", rows=rows, version=live, workers=1, gates=gates, live=gates)
            seconds[gates] += time.process_time() - start
        count("honest", result)
        store.live("m", live := result["model"]["version"])
        store.gc(keep=2)
    for what in tried:
        print(f"| {name} | {what} | {held[what]} of {tried[what]} |")
    ratio = seconds[True] / seconds[False]
    print(f"{name}: an update takes {ratio:.2f} times the CPU time with the gates as without.")
    caught = all(held[what] == tried[what] for what in tried if what not in HONEST)
    false_alarms = sum(held[what] for what in HONEST)
    return caught and false_alarms <= MOST_FALSE_ALARMS and ratio <= MOST_TIME


def main() -> None:
    databases = {"retail": retail, "stack": stack}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gates", description=__doc__)
    parser.add_argument("names", nargs="*", help="retail or stack; default: both")
    parser.add_argument("--days", type=int, default=60)
    parser.add_argument("--break-every", type=int, default=1, metavar="DAYS")
    parser.add_argument("--export-every", type=int, default=10, metavar="DAYS")
    arguments, met = parser.parse_args(), []
    print("| Data | Day | Held back |\n|---|---|---|")
    for name in arguments.names or databases:
        with tempfile.TemporaryDirectory() as folder:
            met.append(replay(name, databases[name](), arguments, hopline.open(f"{folder}/store")))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
