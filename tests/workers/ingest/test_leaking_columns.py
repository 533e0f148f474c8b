"""Columns that would leak are left out or refused, and honest ones stay."""

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from tests.leaky import PLANTED, business, options_for

RNG = np.random.default_rng(0)
LABELS = np.sort(RNG.choice(["fraud", "ok"], 400))
NO_EDGES = pd.DataFrame({"source": [], "target": []})


def nodes(labels=LABELS, **columns):
    honest = {"income": RNG.integers(10_000, 90_000, len(labels)), "age": RNG.random(len(labels))}
    return pd.DataFrame({"id": range(len(labels)), "label": labels, **honest, **columns})


def left_out(result):
    found = result["graph"]["report"]["left_out"]
    return {f"{one['table']}.{one['column']}": one["reason"] for one in found}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("row_id", np.arange(400)),
        ("n", RNG.permutation(400) * 3 + 1000),
        ("accountId", RNG.permutation(10**7)[:400]),
        ("email", [f"{row}@x" for row in range(400)]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_id_is_left_out_unless_it_is_kept(session, name, values):
    tables = {"nodes": nodes(**{name: values}), "edges": NO_EDGES}
    result = session.ingest("g", **tables)
    assert left_out(result) == {f"nodes.{name}": "It is an id or a row number."}
    assert result["graph"]["features"] == 2
    assert session.ingest("g", **tables, keep_column=name)["graph"]["features"] == 3


def test_a_newer_graph_leaves_out_what_the_models_did(session):
    table = nodes(row_id=range(400))
    session.run("g", nodes=table, edges=NO_EDGES, l2=0.1)
    for result in (
        session.apply("g", nodes=table.assign(row_id=1), edges=NO_EDGES),
        session.update("g", nodes=table[:3].assign(age=0.5)),
    ):
        assert [*left_out(result)] == ["nodes.row_id"]
        assert "row_id" not in str([result["warnings"], result["graph"]["report"]["warnings"]])
    assert session.score("g", [{"id": "new", "age": 1, "income": 1, "row_id": 7}])["predictions"]


FRAUD, MOST = LABELS == "fraud", RNG.random(400) < 0.7


@pytest.mark.parametrize(
    "values",
    [
        FRAUD,
        FRAUD ^ (np.arange(400) % 100 == 0),
        FRAUD & MOST,
        np.where(FRAUD, "closed", "open"),
        FRAUD + RNG.random(400) / 2,
        np.where(FRAUD & MOST, RNG.random(400), np.nan),
        np.where(FRAUD, "the card was stolen last night", None),
    ],
    ids=["equal", "nearly", "flag", "renamed", "score", "filled", "text"],
)
def test_a_column_that_gives_the_label_away_is_refused_until_it_is_named(session, values):
    tables = {"nodes": nodes(case_closed=values), "edges": NO_EDGES}
    with pytest.raises(InputError, match=r"--keep-column case_closed.*--ignore-column case_closed"):
        session.ingest("g", **tables)
    assert session.ingest("g", **tables, ignore_column="case_closed")["graph"]["features"] == 2
    assert session.ingest("g", **tables, keep_column="case_closed")["graph"]["features"] > 2


def test_a_leak_is_found_in_a_long_sorted_file_with_a_rare_class_and_in_a_joined_table(session):
    table = nodes(np.where(np.arange(80_000) < 79_940, "ok", "fraud"))
    joined = table[["id"]].assign(closed=table["label"] == "fraud")[::-1]
    with pytest.raises(InputError, match="'closed' gives the label away"):
        session.ingest("g", nodes=[table, joined], edges=NO_EDGES)


def test_only_enough_training_rows_are_evidence(session):
    split = RNG.choice(["train", "test"], 400, p=[0.3, 0.7])
    closed = np.where(split == "test", FRAUD, RNG.random(400) < 0.5)
    for table in (nodes(split=split, closed=closed), nodes(closed=FRAUD)[::20]):
        assert session.ingest("g", nodes=table, edges=NO_EDGES)["graph"]["features"] == 3


def test_a_trait_that_an_entitys_rows_share_is_no_leak(session):
    table = nodes(np.repeat(RNG.permutation(LABELS)[:60], 40), height=np.repeat(RNG.random(60), 40))
    assert session.ingest("g", nodes=table, edges=NO_EDGES)["graph"]["features"] == 3


def test_an_amount_that_tells_the_classes_apart_well_is_no_leak(session):
    rng = np.random.default_rng(0)
    fraud = rng.random(2000) < 0.3
    table = nodes(np.where(fraud, "fraud", "ok"), amount=rng.normal(100 + 80 * fraud, 20))
    assert session.ingest("g", nodes=table, edges=NO_EDGES)["graph"]["features"] == 3


def test_a_date_after_a_nodes_own_is_left_out(session):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(200, size=400), "D")
    month = pd.Timedelta(days=30)
    table = nodes(split=days, closed_at=days + month, born=days - 300 * month)
    assert [*left_out(session.ingest("g", nodes=table, edges=NO_EDGES))] == ["nodes.closed_at"]


def test_a_misspelt_column_to_keep_is_refused(session):
    with pytest.raises(InputError, match=r"--keep-column names. Did you mean 'income'"):
        session.ingest("g", nodes=nodes(), edges=NO_EDGES, keep_column="incom")


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_honest_linked_tables_keep_every_column(session, seed, static):
    tables = business(seed, pace=[3, 15, 60][seed])
    assert left_out(session.ingest("g", **options_for(tables, static))) == {}


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize("leak", PLANTED)
def test_a_leak_in_linked_tables_is_left_out_or_refused_unless_it_is_kept(session, leak, static):
    tables = business(0)
    column, reason = PLANTED[leak](tables)
    options = options_for(tables, static)
    if reason:
        found = left_out(session.ingest("g", **options))
        assert [*found] == [column] and reason in found[column]
    else:
        with pytest.raises(InputError, match=f"--keep-column {column}.*--ignore-column {column}"):
            session.ingest("g", **options)
    if not static:
        assert left_out(session.ingest("g", **options, keep_column=column)) == {}


def test_newer_linked_tables_leave_out_what_the_models_did(session):
    tables = business(0)
    column, _ = PLANTED["lifetime_orders"](tables)
    session.run("g", **options_for(tables), hops=1, l2=0.1, label_horizon="0")
    tables["customers"]["lifetime_orders"] = 1
    day = {"customers": tables["customers"][:3]}
    for result in (session.apply("g", **options_for(tables)), session.update("g", rows=day)):
        assert [*left_out(result)] == [column]
        assert "lifetime" not in str([result["warnings"], result["graph"]["report"]["warnings"]])


def test_a_table_may_keep_a_column_of_its_own(session):
    tables = business(0)
    PLANTED["cancelled_at"](tables)
    options = options_for(tables)
    options["tables"]["customers"]["keep_column"] = "cancelled_at"
    assert left_out(session.ingest("g", **options)) == {}
