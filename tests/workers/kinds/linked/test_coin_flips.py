"""On random schemas with coin flips for labels, `init` and `run` refuse a leak or find nothing."""

import numpy as np
import pandas as pd
import pytest

import hopline
from tests.leaky import DAYS, PLANTED, business, moment

CHANCE = 0.65
"""Over three standard errors, on 160 test rows."""


def _leavers(tables):
    return tables["checks"].query("label == 'leaves'")


def same_day_tickets(tables):
    days = _leavers(tables)["checked_at"].dt.date
    tables["tickets"] = pd.DataFrame({"customer_id": _leavers(tables)["customer_id"], "day": days})


def refunds_without_times(tables):
    tables["refunds"] = _leavers(tables)[["customer_id"]].assign(amount=5)


def refunds_of_checks(tables):
    tables["refunds"] = pd.DataFrame({"check_id": _leavers(tables)["id"], "amount": 5})


def labelled_customers(tables):
    tables["customers"]["label"] = tables.pop("checks")["label"]
    del tables["customers"]["joined_at"]


def weekly_checks(tables):
    weeks = [
        tables["checks"].assign(
            checked_at=lambda x, week=week: x.checked_at - pd.Timedelta(weeks=week)
        )
        for week in range(8)
    ]
    tables["checks"] = pd.concat(weeks).assign(id=lambda x: [f"k{row}" for row in range(len(x))])


OF_TIME = [
    same_day_tickets,
    refunds_without_times,
    refunds_of_checks,
    labelled_customers,
    weekly_checks,
]
LEAKS = PLANTED | {plant.__name__: plant for plant in OF_TIME}


NAMES = {
    "check": ["check", "review", "audit"],
    "customer": ["customer", "account", "member", "tenant"],
    "order": ["order", "payment", "booking"],
}
COLUMNS = {
    "size": lambda rng, rows: rng.lognormal(size=rows).round(2),
    "units": lambda rng, rows: rng.poisson(3, rows),
    "sort": lambda rng, rows: rng.choice([*"abcde"], rows),
    "urgent": lambda rng, rows: rng.random(rows) < 0.2,
    "grade": lambda rng, rows: np.where(rng.random(rows) < 0.3, np.nan, rng.random(rows)),
}


def _some(rng, names, most):
    return rng.choice([*names], rng.integers(most + 1), replace=False).tolist()


def _add_table(tables, name, rows, rng):
    columns = {one: COLUMNS[one](rng, rows) for one in _some(rng, COLUMNS, 3)}
    tables[f"{name}s"] = pd.DataFrame({"id": [f"{name}{row}" for row in range(rows)], **columns})


def _link(tables, name, target, rng):
    tables[f"{name}s"][f"{target}_id"] = rng.choice(
        tables[f"{target}s"]["id"], len(tables[f"{name}s"])
    )


def grow_schema(tables, rng):
    """Around the leak: events, their lines, and lookup tables, in any shape. All are noise."""
    linking = ["customer", "order"]
    for event in _some(rng, ["visit", "call", "claim"], 3):
        _add_table(tables, event, rows := rng.integers(300, 2000), rng)
        _link(tables, event, "customer", rng)
        tables[f"{event}s"]["created_at"] = moment(rng.uniform(0, DAYS, rows))
        linking.append(event)
        if rng.random() < 0.4:
            _add_table(tables, f"{event}_line", 2 * rows, rng)
            _link(tables, f"{event}_line", event, rng)
            linking.append(f"{event}_line")
    for lookup in _some(rng, ["region", "product", "agent"], 3):
        _add_table(tables, lookup, rng.integers(5, 80), rng)
        for name in rng.choice(linking, 2):
            _link(tables, name, lookup, rng)


def respell(tables, rng):
    """Gives the tables under other names and in other forms, and the predicted one's name."""
    for name in _some(rng, sorted({"seats", "plan", "joined_at"} & {*tables["customers"]}), 2):
        del tables["customers"][name]
    names = {old: rng.choice(new) for old, new in NAMES.items()}
    links, found = {f"{old}_id": f"{new}_id" for old, new in names.items()}, {}
    for name, frame in tables.items():
        for column in {"placed_at", "created_at"} & {*frame} if rng.random() < 0.5 else ():
            frame[column] = frame[column].dt.date
        frame = frame.sample(frac=1, random_state=rng) if rng.random() < 0.5 else frame
        found[f"{names[name[:-1]]}s" if name[:-1] in names else name] = frame.rename(columns=links)
    return found, names["check" if "checks" in tables else "customer"] + "s"


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "leak"), [*enumerate(LEAKS)])
def test_a_planted_leak_gives_a_refusal_or_chance(tmp_path, seed, leak):
    rng, session = np.random.default_rng(seed), hopline.open(tmp_path / "store", workers=1)
    tables = business(seed, customers=800, pace=rng.uniform(3, 30))
    found = LEAKS[leak](tables)
    grow_schema(tables, rng)
    tables, predict = respell(tables, rng)
    (folder := tmp_path / "export").mkdir()
    for name, frame in tables.items():
        if rng.random() < 0.5:
            frame.to_csv(folder / f"{name}.csv", index=False)
        else:
            frame.to_parquet(folder / f"{name}.parquet", index=False)
    session.init(folder, predict, out=folder / "h.toml")
    try:
        result = session.run("g", config=folder / "h.toml")
    except hopline.InputError as refusal:
        remedies = ("static", "--as-of", "--label-horizon", "--keep-column")
        assert any(remedy in str(refusal) for remedy in remedies), (found, refusal)
    else:
        assert result["model"]["metrics"]["test"]["roc_auc"] < CHANCE
