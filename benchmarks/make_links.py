"""Write two hard schemas, with their configs, for `benchmarks.choosing`.

    python -m benchmarks.make_links FOLDER crowded|hub [--size 2000]

`crowded` has seven tables of 200 rows and 32 links: each row has an owner, a creator and an editor.
`hub` has customers, of whom one country has 70%, their orders, and checks that each have a time of
their own. A check's label follows its country's recent orders, so that the hub is of use.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

START, YEAR = pd.Timestamp("2024-01-01"), 365 * 86_400
PARENTS = {
    "users": [],
    "accounts": ["accounts"],
    "contacts": ["accounts"],
    "campaigns": ["campaigns"],
    "deals": ["accounts", "contacts", "campaigns"],
    "cases": ["accounts", "contacts"],
    "tasks": ["accounts", "contacts", "deals"],
}


def _write(folder: Path, predict: str, tables: dict[str, tuple[pd.DataFrame, dict]]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = ["[model]", 'label_horizon = "0"', "[graph]", f'predict = "{predict}"']
    for name, (rows, links) in tables.items():
        rows.to_parquet(folder / f"{name}.parquet")
        spelled = ", ".join(f'{column} = "{target}"' for column, target in links.items())
        lines += [f"[graph.tables.{name}]", f'path = "{name}.parquet"', 'time_column = "at"']
        lines.append(f"links = {{ {spelled} }}")
    (folder / "hopline.toml").write_text("\n".join(lines))


def _rows(rng: np.random.Generator, name: str, size: int, **columns: object) -> pd.DataFrame:
    times = START + pd.to_timedelta(np.sort(rng.integers(YEAR, size=size)), "s")
    ids = [f"{name}{row}" for row in range(size)]
    return pd.DataFrame({"id": ids, "at": times, "x": rng.normal(size=size), **columns})


def write_crowded(folder: Path, size: int = 200) -> None:
    rng, tables = np.random.default_rng(0), {}
    for name, parents in PARENTS.items():
        links = dict.fromkeys(["owner", "creator", "editor"], "users")
        links |= {f"to_{parent}": parent for parent in parents}
        rows = _rows(rng, name, size, kind=rng.choice(["a", "b", "c"], size))
        for column, target in links.items():
            rows[column] = [f"{target}{row}" for row in rng.integers(size, size=size)]
        tables[name] = rows, links
    deals = tables["deals"][0]
    deals["label"] = np.where(deals["x"] + rng.normal(size=size) > 0, "won", "lost")
    _write(folder, "deals", tables)


def write_hub(folder: Path, size: int) -> None:
    rng = np.random.default_rng(0)
    countries = np.where(rng.random(size) < 0.7, 0, rng.integers(1, 20, size))
    customers = _rows(rng, "c", size, country=[f"n{one}" for one in countries])
    customers["at"] -= pd.Timedelta(seconds=YEAR)
    buyers, checked = rng.integers(size, size=10 * size), rng.integers(size, size=2 * size)
    orders = _rows(rng, "o", len(buyers), customer=customers["id"].to_numpy()[buyers])
    checks = _rows(rng, "k", len(checked), customer=customers["id"].to_numpy()[checked])

    def mood(rows: pd.DataFrame, of: np.ndarray) -> np.ndarray:
        return np.sin((rows["at"] - START).dt.days.to_numpy() / 20 + countries[of])

    orders["x"] += mood(orders, buyers)
    checks["label"] = np.where(mood(checks, checked) + rng.normal(size=len(checks)) > 0, "a", "b")
    to_customer = {"customer": "customers"}
    tables = {"customers": (customers, {"country": "countries"}), "orders": (orders, to_customer)}
    _write(folder, "checks", tables | {"checks": (checks, to_customer)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.make_links", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("schema", choices=["crowded", "hub"])
    parser.add_argument("--size", type=int, default=2000, help="the customers of hub")
    arguments = parser.parse_args()
    if arguments.schema == "hub":
        write_hub(arguments.folder, arguments.size)
    else:
        write_crowded(arguments.folder)
