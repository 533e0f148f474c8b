"""An honest retraining is not held back by a live score that a leak raised."""

import numpy as np
import pandas as pd
import pytest

from hopline.storage import migrations
from hopline.storage.manifests import ModelManifest
from tests.leaky import PLANTED, business, options_for

FIT = {"hops": 1, "l2": 0.01, "label_horizon": "0"}


def worse(result):
    return next(one for one in result["checks"] if one["name"] == "worse")


def with_refunds(at=None, **config):
    tables = business(0, pace=2)
    leavers = tables["checks"].query("label == 'leaves'")
    refunds = leavers[["customer_id"]].assign(at=at(leavers["checked_at"]))
    options = options_for(tables)
    options["tables"]["refunds"] = {"path": refunds, "links": {"customer_id": "customers"}} | config
    return options


def later(times):
    return times + pd.Timedelta(days=3)


def left_out_column():
    tables = business(0, pace=2)
    column, _ = PLANTED["churned"](tables)
    return options_for(tables) | {"keep_column": column}, options_for(tables)


def ignored_column():
    tables = business(0, pace=2)
    column, _ = PLANTED["case_closed"](tables)
    return (options_for(tables) | {one: column} for one in ("keep_column", "ignore_column"))


def same_day():
    options = with_refunds(lambda times: times.dt.date, time_column="at")
    return options | {"delay": "0"}, options


def no_times():
    static = with_refunds(later, static=True, keep_column="customer_id", ignore_column="at")
    return static, with_refunds(later, time_column="at")


def versions():
    tables = business(0, pace=2)
    checks, first = tables["checks"], tables["customers"].assign(since=pd.Timestamp("2024-01-01"))
    plans = np.where(checks["label"] == "leaves", "paused", first["plan"])
    last = first.assign(plan=plans, since=later(checks["checked_at"]))
    before = options_for(tables | {"customers": last.drop(columns="since")})
    after = options_for(tables | {"customers": pd.concat([first, last])})
    after["tables"]["customers"]["valid_from"] = "since"
    before["tables"]["customers"]["keep_column"] = "plan"
    return before, after


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (left_out_column, "'customers.churned', which is now left out"),
        (ignored_column, "'checks.case_closed', which is now left out"),
        (same_day, "rows of 'refunds' before they were known"),
        (no_times, "no times in 'refunds'"),
        (versions, "no versions of the rows of 'customers'"),
    ],
)
def test_closing_a_leak_passes_and_says_so(session, options, words):
    before, after = options()
    session.run("g", **before, **FIT)
    result = session.run("g", **after, **FIT)
    assert result["live"], result["checks"]
    assert worse(result)["value"] > worse(result)["limit"] and words in worse(result)["detail"]


@pytest.mark.parametrize("same_ids", [True, False], ids=["a closed leak", "no common rows"])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_where_the_live_score_is_no_bar_chance_is(session, task, same_ids):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=2000)
    nodes = pd.DataFrame({"id": range(2000), "label": labels, "x": labels + rng.normal(size=2000)})
    nodes["leak"] = labels + rng.normal(size=2000) / 4
    options = {"edges": pd.DataFrame({"source": [], "target": []}), "task": task, "l2": 0.01}
    options |= {"model": "sgc", "workers": 1}
    session.run("g", nodes=nodes, keep_column="leak", **options)
    nodes = nodes.drop(columns="leak").assign(id=nodes["id"] + (0 if same_ids else 2000))
    result = session.run("g", nodes=nodes.assign(label=rng.permutation(labels)), **options)
    assert result["held_back"] and "not clearly better than always" in worse(result)["detail"]
    result = session.run("g", nodes=nodes.assign(x=labels + rng.normal(size=2000) / 2), **options)
    assert result["live"] and ("no bar" if same_ids else "too few") in worse(result)["detail"]


def test_ignoring_a_column_passes_only_if_it_was_never_checked(session, monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    nodes = pd.DataFrame({"id": range(400), "label": labels, "y": rng.random(400)})
    tables = {"nodes": nodes.assign(x=2 * labels + rng.normal(size=400)), "l2": 0.01}
    tables["edges"] = pd.DataFrame({"source": [], "target": []})
    session.run("g", **tables)
    assert not worse(session.run("g", **tables, ignore_column="x"))["passed"]

    def as_released(record):
        migrations._note_unchecked_columns(record)

    with monkeypatch.context() as patch:
        patch.setattr(ModelManifest, "migrate", as_released)
        session.update("g", nodes=tables["nodes"][:2].assign(y=0.5))
    assert worse(session.run("g", **tables, ignore_column="x"))["passed"]
