"""With labels that are coin flips and a planted leak, `init` and `run` refuse or find nothing."""

import numpy as np
import pandas as pd
import pytest

import hopline
from tests.leaky import PLANTED, business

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


def vary(tables, rng):
    """Other columns, tables and spellings around the leak."""
    customers = tables["customers"]
    if rng.random() < 0.5:
        tables["regions"] = pd.DataFrame({"id": [*"abcdefgh"], "rent": rng.random(8)})
        customers["region_id"] = rng.choice([*"abcdefgh"], len(customers))
    for name in {"seats", "plan", "joined_at"} & {*rng.choice(customers.columns, 2)}:
        del customers[name]
    if rng.random() < 0.5:
        tables["orders"]["placed_at"] = tables["orders"]["placed_at"].dt.date
    for name, frame in tables.items():
        tables[name] = frame.sample(frac=1, random_state=rng) if rng.random() < 0.5 else frame


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "leak"), [*enumerate(LEAKS)])
def test_a_planted_leak_gives_a_refusal_or_chance(tmp_path, seed, leak):
    rng, session = np.random.default_rng(seed), hopline.open(tmp_path / "store", workers=1)
    tables = business(seed, customers=800, pace=rng.uniform(3, 30))
    found = LEAKS[leak](tables)
    vary(tables, rng)
    (folder := tmp_path / "export").mkdir()
    for name, frame in tables.items():
        if rng.random() < 0.5:
            frame.to_csv(folder / f"{name}.csv", index=False)
        else:
            frame.to_parquet(folder / f"{name}.parquet", index=False)
    session.init(folder, "checks" if "checks" in tables else "customers", out=folder / "h.toml")
    try:
        result = session.run("g", config=folder / "h.toml")
    except hopline.InputError as refusal:
        remedies = ("static", "--as-of", "--label-horizon", "--keep-column")
        assert any(remedy in str(refusal) for remedy in remedies), (found, refusal)
    else:
        assert result["model"]["metrics"]["test"]["roc_auc"] < CHANCE
