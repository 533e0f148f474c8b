"""The features that `auto` and `trees` choose on a sample, and the statistics only they have."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from hopline.specs.propagation import PropagationSpec
from hopline.workers.kinds.linked.choosing.offers import Offers, suited_windows
from hopline.workers.kinds.linked.features import chosen, evaluate, paths, rows, sweep
from hopline.workers.kinds.linked.features.blocks import HopBlock
from hopline.workers.kinds.linked.features.cost import Cost
from hopline.workers.kinds.linked.features.paths import Tier
from hopline.workers.kinds.linked.stored import StoredTables
from tests.linked import day, features_by_name, random_warehouse

QUICK = {"model": "trees", "epochs": 20, "label_horizon": "0"}


def shop(label=None, size=1200):
    """`label` names what decides: a customer's own lines, or her products' complaints."""
    rng = np.random.default_rng(0)

    def table(count, links, **columns):
        frame = pd.DataFrame({"at": day(rng.integers(400, size=count) / 4 + 0.1), **columns})
        return {"path": frame, "time_column": "at", "links": links}

    def ids(letter, kinds, count):
        return pd.Series([f"{letter}{one}" for one in rng.integers(kinds, size=count)])

    count, links = 4 * size, {"customer": "customers", "product": "products"}
    tables = {
        "lines": table(
            count,
            links,
            customer=ids("c", size // 2, count),
            product=ids("p", 300, count).mask(rng.random(count) < 0.1),
            amount=np.where(rng.random(count) < 0.1, np.nan, rng.normal(size=count).round(2)),
        ),
        "complaints": table(300, {"product": "products"}, product=ids("p", 300, 300)),
        "checks": table(size, {"customer": "customers"}, customer=ids("c", size // 2, size)),
    }
    checks, complaints = tables["checks"]["path"], tables["complaints"]["path"]
    checks["id"], checks["label"] = [*map(str, range(size))], "a"
    if label:
        lines = seen_lines(tables)
        filed = lines.reset_index().merge(complaints, on="product", suffixes=("", "_filed"))
        lines["complaints"] = filed[filed["at_filed"] <= filed["at"]].groupby("index").size()
        amounts = lines.fillna({label: 0}).groupby("id")[label].mean().reindex(checks["id"])
        checks["label"] = np.where(
            (amounts > amounts.median()) ^ (rng.random(size) < 0.1), "a", "b"
        )
    return {"predict": "checks", "tables": tables}


def seen_lines(tables):
    checks, lines = tables["checks"]["path"], tables["lines"]["path"]
    seen = checks.merge(lines, on="customer", suffixes=("", "_line"))
    return seen[seen["at_line"] <= seen["at"]].copy()


def offered(store, hops, **options):
    """The options that give every narrow feature of so many hops that the screen may be offered."""
    graph = store.graph("g")
    tables = StoredTables.of(graph)
    spec = PropagationSpec(filter="statistics", hops=hops, **options)
    groups = Offers(tables, spec, np.arange(1)).at(hops)
    narrow = [group for group in groups if group.tier < Tier.WIDE]
    return spec.model_dump() | {"chosen": chosen.spell(narrow)}


@pytest.mark.parametrize("in_slices", [False, True])
def test_distinct_last_and_gap_equal_pandas(session, store, monkeypatch, in_slices):
    options = shop(size=150)
    options["tables"]["lines"]["path"].loc[::3, "at"] = day(40.1)  # so that the newest rows tie
    if in_slices:
        monkeypatch.setattr(evaluate, "WORK_BYTES", 600)
        monkeypatch.setattr(evaluate, "REMEMBERED_FROM", 2)
    session.ingest("g", **options, scale="none")
    found = features_by_name(session, store, **offered(store, 1, window="30d"))
    seen = seen_lines(options["tables"]).assign(day=lambda lines: lines["at_line"].dt.floor("D"))
    every = seen.groupby("id")
    recent = seen[seen["at"] - seen["at_line"] < pd.Timedelta("30D")].groupby("id")
    newest = seen[seen["at_line"] == every["at_line"].transform("max")].groupby("id")
    gaps = every["at_line"].agg(lambda times: times.drop_duplicates().sort_values().diff().mean())
    for name, expected, absent in [
        ("distinct(customer.lines.product)", every["product"].nunique(), 0),
        ("distinct(customer.lines.product, 30d)", recent["product"].nunique(), 0),
        ("distinct(customer.lines.day(at))", every["day"].nunique(), 0),
        ("distinct(customer.lines.day(at), 30d)", recent["day"].nunique(), 0),
        ("last(customer.lines.amount)", newest["amount"].mean(), np.nan),
        ("gap(customer.lines.at)", gaps / pd.Timedelta("1D"), np.nan),
    ]:
        expected = expected.reindex(found.index, fill_value=absent)
        np.testing.assert_allclose(found[name], expected, 1e-5, 1e-6, err_msg=name)


@pytest.mark.parametrize("seed", range(2))
def test_no_feature_on_offer_changes_when_later_rows_are_deleted(session, store, seed):
    made, found = random_warehouse(500 + seed, timed=True), []
    made.frames["p"]["split"] = np.where(made.frames["p"]["at"] <= day(100), "train", "test")
    made.frames["p"].loc[0, ["at", "split"]] = day(100), "train"
    for own in (made, made.until(day(100))):
        session.ingest("g", **own.options, scale="none")
        options = [offered(store, hops, window="30d") for hops in (1, 2)]
        found.append(
            pd.concat([features_by_name(session, store, **one) for one in options], axis=1)
        )
    whole, early = found
    pd.testing.assert_frame_equal(whole.loc[early.index], early, atol=1e-5)


@pytest.mark.parametrize(("label", "hops"), [("amount", 1), ("complaints", 2)])
def test_a_further_hop_is_kept_only_where_validation_gains(session, label, hops):
    result = session.run("g", **shop(label), **QUICK)
    assert result["model"]["propagation"]["hops"] == hops
    assert label in result["model"]["training"]["importance"][0]["feature"]
    assert result["features"]["columns"] < 100


def test_a_path_that_would_take_too_long_is_not_offered(session, monkeypatch):
    def work(self, blocks, cutoffs):
        inner = (one.block for hop in blocks for one in getattr(hop, "summaries", []))
        return Counter(path=10**15 * any(isinstance(block, HopBlock) for block in inner))

    monkeypatch.setattr(Cost, "by_path", work)
    assert session.run("g", **shop("complaints"), **QUICK)["model"]["propagation"]["hops"] == 1


def test_the_choice_reads_no_test_label_and_is_never_made_again(session, monkeypatch):
    options = shop("amount")
    first = session.run("g", **options, **QUICK, max_features=9)
    assert first["features"]["columns"] == 9
    checks = options["tables"]["checks"]["path"]
    checks.loc[checks["at"] > day(90), "label"] = "b"
    second = session.run("h", **options, **QUICK, max_features=9)
    assert second["model"]["propagation"] == first["model"]["propagation"]
    monkeypatch.delattr(paths.Paths, "groups")
    rows._plan.cache_clear()
    assert len(session.explain("g", "0", top=0)["features"]) == 9
    assert session.apply("g", **options)["model"]["propagation"] == first["model"]["propagation"]
    assert session.propagate("g", **first["model"]["propagation"])["features"]["reused"]


def test_a_choice_of_other_tables_is_refused(session):
    session.ingest("g", **shop(size=60))
    for text in ["x", ":v0+1", "9:age", "0:count2/:age", "0:mean1", "0:row", "0:count2 0:count2"]:
        with pytest.raises(InputError, match="not that of a model of these tables"):
            session.propagate("g", chosen=text)


@pytest.mark.parametrize(("days", "windows"), [(20, "1h 6h 1d 7d"), (5000, "30d 90d 365d 1825d")])
def test_the_windows_suit_the_rows_before_the_cutoff(session, store, days, windows):
    visits = pd.DataFrame({"case": 0, "at": day(np.linspace(-days, 9 * days, 2001))})
    cases = pd.DataFrame({"id": [0, 1], "at": day([0, 9 * days]), "split": ["train", "test"]})
    tables = {
        "cases": {"path": cases.assign(label="a"), "time_column": "at"},
        "visits": {"path": visits, "time_column": "at", "links": {"case": "cases"}, "delay": "0"},
    }
    graph = session.ingest("g", predict="cases", tables=tables) and store.graph("g")
    stored = StoredTables.of(graph)
    assert suited_windows(stored, int(stored.examples()[1][0])) == windows.split()


@pytest.mark.parametrize("seed", [0, 9, 5])
def test_sweeping_a_hub_gives_what_each_cutoff_alone_gives(session, store, monkeypatch, seed):
    session.ingest("g", **random_warehouse(600 + seed, timed=True).options, scale="none")
    tables, swept, fill = StoredTables.of(store.graph("g")), [], sweep.Sweep.fill
    spec = PropagationSpec(**offered(store, 3 if seed == 5 else 2, window=["30d", "100d"]))
    blocks = rows.plan_features(store.graph("g"), spec).selection.blocks
    plain = evaluate.Evaluator(tables).features(blocks, *tables.examples())
    monkeypatch.setattr(sweep.Sweep, "fill", lambda *given: swept.append(fill(*given)))
    monkeypatch.setattr(evaluate, "SWEPT_QUERIES", 3)
    monkeypatch.setattr(evaluate, "SWEPT_PAIRS", 3)
    if seed == 9:  # so that queries and members come a few at a time
        monkeypatch.setattr(evaluate, "WORK_BYTES", 8000)
    found = evaluate.Evaluator(tables).features(blocks, *tables.examples())
    assert swept
    np.testing.assert_allclose(found, plain, 1e-5, 1e-4)
