"""`hopline demo`: made-up customers, as a graph or as linked tables, taken through a whole run."""

import csv
import io
import random
import shlex
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hopline._output_files import is_input
from hopline.cli import demo_purchases, demo_warehouse
from hopline.cli.command import Command, Result
from hopline.cli.computing import session_with_bars
from hopline.cli.describe import describe_result
from hopline.cli.flags import add_flags
from hopline.errors import InputError
from hopline.specs.compute import ComputeSpec, store_address

FOLDER = Path("hopline-demo")
SHOP, WAREHOUSE, INVOICES = (FOLDER / name for name in ("shop", "warehouse", "invoices"))
PURCHASES = FOLDER / "purchases"
CUSTOMERS = 2000
FRIENDS = 5
INTERESTS = ["books", "games", "garden", "sport"]


def demo_tables() -> dict[str, list[list[object]]]:
    """A customer's clicks only hint at their interest, and most friends share it."""
    rng = random.Random(0)
    interests = {f"u{number}": rng.choice(INTERESTS) for number in range(CUSTOMERS)}
    everyone = list(interests)
    alike = {kind: [node for node in everyone if interests[node] == kind] for kind in INTERESTS}
    nodes: list[list[object]] = [["id", "label", *(f"clicks_{kind}" for kind in INTERESTS)]]
    edges: list[list[object]] = [["source", "target"]]
    for node, interest in interests.items():
        clicks = [max(round(rng.gauss(24 if kind == interest else 20, 6)), 0) for kind in INTERESTS]
        nodes.append([node, interest if rng.random() < 0.5 else "", *clicks])
        friends = (
            rng.choice(alike[interest] if rng.random() < 0.7 else everyone) for _ in range(FRIENDS)
        )
        edges += [[node, friend] for friend in friends if friend != node]
    return {"edges": edges, "nodes": nodes}


def _save(path: Path, text: str) -> str:
    content = text.encode()
    if path.exists() and path.read_bytes() != content:
        raise InputError(f"{path} has other content than the demo's. Move it, and try again.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return str(path)


def _save_tables(folder: Path, tables: dict[str, list[list[object]]]) -> dict[str, str]:
    files = {}
    for name, rows in tables.items():
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
        files[name] = _save(folder / f"{name}.csv", text.getvalue())
    return files


def _save_shop() -> dict[str, str]:
    """For the tutorials, the same business also has a table of labels, and one flat file."""
    tables = demo_warehouse.warehouse_tables()
    files = _save_tables(SHOP, {name: rows for name, rows in tables.items() if name != "checks"})
    _save_tables(WAREHOUSE, tables)
    _save(WAREHOUSE / "hopline.toml", demo_warehouse.CONFIG)
    _save_tables(INVOICES, {"lines": demo_warehouse.invoice_lines(tables["orders"])})
    return files | {"config": _save(SHOP / "hopline.toml", demo_warehouse.SHOP_CONFIG)}


def _require_free(address: str | None, name: str, table: Path) -> None:
    """The name may be taken only by what was made from the demo's own tables."""
    from hopline.storage.store import Store

    store = Store(store_address(address))
    graphs = [model.input for model in store.models.history(name)] + store.graphs.history(name)
    if not all(is_input(table, graph.options, graph.paths) for graph in graphs):
        raise InputError(
            f"The store has a model or a graph of your own named {name!r}, which the demo would "
            "replace. Give the demo another store, such as --store demo-store."
        )


def _add_arguments(parser: ArgumentParser) -> None:
    meaning = "Make customers, orders and tickets in place of a graph, and ask who will leave."
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--tables", action="store_true", help=meaning)
    meaning = "Make purchases in place of a graph, and recommend products to each customer."
    choice.add_argument("--recommend", action="store_true", help=meaning)
    add_flags(parser, ComputeSpec)


def _run(store: str | None, tables: bool, recommend: bool, **resources: Any) -> Result:
    if recommend:
        files = _save_tables(PURCHASES, demo_purchases.purchase_tables())
        inputs = {"edges": files["purchases"], "nodes": files["products"]}
        inputs |= {"task": "recommend", "time_column": "date"}
        name, node = "picks", "u7"
        commands = ["recommend picks u7", "explain picks u7", "similar picks jazz-1"]
    elif tables:
        files = _save_shop()
        name, inputs, node = "churn", {"config": files["config"]}, "c7"
        commands = ["top churn --count 5", "explain churn c7"]
    else:
        files = _save_tables(FOLDER, demo_tables())
        inputs = files | {"model": "sgc"}
        name, node = "demo", "u1"
        commands = ["predict demo u1 u2", "train demo --hops 0 --name no-graph"]
    _require_free(store, name, Path(next(iter(files.values()))))
    with session_with_bars(store) as session:
        result = session.run(name, **inputs, **resources)
    flag = f" --store {shlex.quote(store)}" if store else ""
    following = [f"hopline init {SHOP}"] if tables else []
    following += [f"hopline {command}{flag}" for command in [*commands, "serve"]]
    route = "recommendations" if recommend else "predictions"
    following += [f"curl 'localhost:8000/v1/models/{name}/{route}?node={node}'"]
    return result | {"files": files, "next": following}


def _describe(result: Result) -> Iterator[str]:
    *others, last = result["files"].values()
    yield f"Wrote {', '.join(others)} and {last}"
    yield from describe_result(result)
    yield ""
    yield "Try next:"
    yield from (f"  {command}" for command in result["next"])


COMMAND = Command(
    "demo", "Make a small graph, and run everything on it.", _add_arguments, _describe, _run
)
