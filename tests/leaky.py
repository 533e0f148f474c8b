"""Linked tables whose labels are coin flips, and columns that leak to plant in them.

A customer who leaves does so after her last check, so nothing that a check may see tells of it.
"""

import numpy as np
import pandas as pd

DAYS = 400


def moment(days):
    return (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).round("s")


def business(seed, customers=600, pace=15):
    """Customers order in step with their income, `pace` times a year on average."""
    rng, ids = np.random.default_rng(seed), np.array([f"c{row}" for row in range(customers)])
    joined, income = rng.uniform(0, 100, customers), rng.lognormal(0, 0.7, customers)
    checked, leaves = rng.uniform(110, 300, customers), rng.random(customers) < 0.5
    ends = np.where(leaves, checked + rng.uniform(3, 20, customers), DAYS)
    buyers = np.repeat(np.arange(customers), rng.poisson(pace * income * (ends - joined) / 365))
    return {
        "checks": pd.DataFrame(
            {
                "id": [f"k{row}" for row in range(customers)],
                "customer_id": ids,
                "checked_at": moment(checked),
                "label": np.where(leaves, "leaves", "stays"),
            }
        ),
        "customers": pd.DataFrame(
            {
                "id": ids,
                "joined_at": moment(joined),
                "income": (30_000 * income).round(),
                "seats": rng.poisson(income),
                "plan": rng.choice(["basic", "plus"], customers),
            }
        ),
        "orders": pd.DataFrame(
            {
                "customer_id": ids[buyers],
                "placed_at": moment(rng.uniform(joined[buyers], ends[buyers])),
                "amount": rng.lognormal(3, 1, len(buyers)).round(2),
            }
        ),
    }


def options_for(tables, static=False):
    """With `static`, the customers have no time."""
    customer = {"links": {"customer_id": "customers"}}
    configs = {
        "checks": customer | {"time_column": "checked_at"},
        "history": customer | {"time_column": "checked_at"},
        "customers": {"static": True} if static else {"time_column": "joined_at"},
        "orders": customer | {"time_column": "placed_at"},
        "notes": {"links": {"check_id": "checks"}, "time_link": "check_id"},
    }
    paths = {name: configs[name] | {"path": frame} for name, frame in tables.items()}
    return {"predict": "checks", "tables": paths}


def _leaves(tables):
    return (tables["checks"]["label"] == "leaves").to_numpy()


def _per_customer(tables, column, how):
    found = tables["orders"].groupby("customer_id")[column].agg(how)
    return found.reindex(tables["customers"]["id"]).to_numpy()


def _column(table, name, reason, values):
    def plant(tables):
        tables[table][name] = values(tables)
        return f"{table}.{name}", reason

    return plant


def _history(tables):
    tables["history"] = tables["checks"].copy()
    return "history.label", "a copy"


def _notes(tables):
    tables["notes"] = pd.DataFrame({"check_id": tables["checks"]["id"], "gone": _leaves(tables)})
    return "notes.gone", "a copy"


def _count(tables):
    return np.nan_to_num(_per_customer(tables, "amount", "count"))


def _spend(tables):
    return np.nan_to_num(_per_customer(tables, "amount", "sum"))


def _idle_days(tables):
    return (moment(DAYS) - pd.Series(_per_customer(tables, "placed_at", "max"))).dt.days


def _cancelled(tables):
    return (tables["checks"]["checked_at"] + pd.Timedelta(days=20)).where(_leaves(tables))


def _score(tables):
    return _leaves(tables) + np.random.default_rng(0).random(len(tables["checks"])) / 2


PLANTED = {
    "history": _history,
    "notes": _notes,
    "churned": _column("customers", "churned", "a copy", _leaves),
    "cancelled_at": _column("customers", "cancelled_at", "later than its row", _cancelled),
    "lifetime_orders": _column("customers", "lifetime_orders", "running total", _count),
    "lifetime_spend": _column("customers", "lifetime_spend", "running total", _spend),
    "idle_days": _column("customers", "idle_days", "running total", _idle_days),
    "joined_total": _column("checks", "orders", "running total", _count),
    "row_id": _column("checks", "row_id", "row number", lambda t: _score(t).argsort().argsort()),
    "case_closed": _column("checks", "case_closed", None, _leaves),
    "risk": _column("customers", "risk", None, _score),
}
"""Each changes the tables, and gives the column with words of its reason, or None if refused."""
