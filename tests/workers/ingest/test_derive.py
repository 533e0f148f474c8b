"""`derive`, `where` and `time_format` give what pandas would, on files, updates and requests."""

import re

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError

RANDOM = np.random.default_rng(0)
CUSTOMERS = pd.DataFrame(
    {"region": ["eu", "us"] * 15, "number": np.arange(30) // 2, "age": RANDOM.integers(20, 70, 30)}
)
TIMES = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(240) * 7, "h")
ORDERS = CUSTOMERS[["region", "number"]].sample(
    240, replace=True, random_state=0, ignore_index=True
)
ORDERS = ORDERS.assign(
    id=range(240),
    day=TIMES.strftime("%d.%m.%Y"),
    clock=TIMES.strftime("%H:%M"),
    quantity=RANDOM.integers(-1, 6, 240),
    price=RANDOM.integers(1, 9, 240),
)
CHECKS = CUSTOMERS[["region", "number"]].sample(90, replace=True, random_state=1, ignore_index=True)
CHECKS = CHECKS.assign(
    n=range(90),
    at=pd.date_range("2024-01-10", periods=90).strftime("%y%m%d"),
    label=RANDOM.choice(["no", "yes"], 90),
)
KEY = "region || '-' || number"
TABLES = {
    "customers": {"derive": {"id": KEY}, "ignore_column": ["number"]},
    "orders": {
        "derive": {"customer": KEY, "at": "day + clock::TIME", "amount": "quantity * price"},
        "where": "amount > 0",
        "links": {"customer": "customers"},
        "time_column": "at",
        "ignore_column": ["region", "number", "day", "clock"],
    },
    "checks": {
        "derive": {"id": "'k' || n", "customer": KEY},
        "links": {"customer": "customers"},
        "time_column": "at",
        "time_format": "%y%m%d",
        "ignore_column": ["region", "number", "n"],
    },
}
FIT = {"model": "sgc", "l2": 0.1}


@pytest.fixture
def save(tmp_path):
    def save(frame):
        path = tmp_path / f"{len([*tmp_path.glob('*.csv')])}.csv"
        frame.to_csv(path, index=False)
        return str(path)

    return save


def train(session, name, tables):
    session.run(name, predict="checks", tables=tables, label_horizon="1d", **FIT)


@pytest.fixture
def shop(session, save):
    raw = {"customers": CUSTOMERS, "orders": ORDERS, "checks": CHECKS}
    train(session, "m", {name: TABLES[name] | {"path": save(raw[name])} for name in raw})
    return session


def chances(answer):
    return [one["probabilities"]["yes"] for one in answer["predictions"]]


def test_linked_tables_give_what_pandas_prepares(shop):
    def key(frame):
        return frame.region + "-" + frame.number.astype(str)

    orders = ORDERS[["id", "quantity", "price"]].assign(
        amount=ORDERS.quantity * ORDERS.price, customer=key(ORDERS), at=TIMES
    )
    checks = CHECKS[["label"]].assign(
        id="k" + CHECKS.n.astype(str),
        customer=key(CHECKS),
        at=pd.date_range("2024-01-10", periods=90),
    )
    linked = {"links": {"customer": "customers"}, "time_column": "at"}
    tables = {
        "customers": {"path": CUSTOMERS[["region", "age"]].assign(id=key(CUSTOMERS))},
        "orders": linked | {"path": orders[orders.amount > 0]},
        "checks": linked | {"path": checks},
    }
    train(shop, "by-hand", tables)
    ids = [*checks.id]
    assert chances(shop.predict("m", ids)) == pytest.approx(chances(shop.predict("by-hand", ids)))


def test_score_and_update_take_raw_rows_as_apply_does(shop, save):
    """Alone, the day's dates would read in two ways, and its prices have a first fraction."""
    who = {"region": "eu", "number": 3}
    orders = [
        who | {"id": 300 + at, "day": "05.04.2024", "clock": "09:30", "quantity": q, "price": price}
        for at, (q, price) in enumerate([(2, 4.5), (-1, 7), (3, 2)])
    ]
    checks = [who | {"n": 100, "at": 240407}]
    alone = chances(shop.score("m", checks))
    scored = chances(shop.score("m", checks, tables={"orders": orders}))
    day = {"orders": pd.DataFrame(orders), "checks": pd.DataFrame(checks)}
    shop.update("m", rows={name: save(rows) for name, rows in day.items()}, gates=False)
    updated = chances(shop.predict("m", ["k100"]))
    whole = {
        "orders": pd.concat([ORDERS, day["orders"]]),
        "checks": pd.concat([CHECKS, day["checks"]]),
    }
    whole["customers"] = CUSTOMERS
    shop.apply("m", tables={name: save(rows) for name, rows in whole.items()}, gates=False)
    applied = chances(shop.predict("m", ["k100"]))
    assert scored == pytest.approx(applied, abs=1e-5) != alone
    assert updated == pytest.approx(applied, abs=1e-5)


def test_rows_are_removed_by_the_parts_of_their_key_or_by_the_key(shop, save):
    for removed in ({"n": [5]}, {"id": ["k6"]}):
        result = shop.update("m", remove_rows={"checks": save(pd.DataFrame(removed))}, gates=False)
        assert result["changes"]["tables"]["checks"]["removed"] == 1


def test_a_row_that_where_no_longer_keeps_is_removed_by_an_update(shop, save):
    cancelled = ORDERS[ORDERS.quantity > 0][:1].assign(quantity=0)
    result = shop.update("m", rows={"orders": save(cancelled)}, gates=False)
    assert result["changes"]["tables"] == {"orders": {"added": 0, "replaced": 0, "removed": 1}}


NODES = pd.DataFrame({"id": range(40), "a": range(40), "b": 2, "label": ["no"] * 20 + ["yes"] * 20})
EDGES = pd.DataFrame({"source": range(40), "target": np.roll(range(40), 1), "n": [0, 1, 2, 3] * 10})


def test_an_edge_list_has_expressions_for_each_table(session, save):
    derive = ["nodes.a=a / b", "edges.weight=n * 2"]
    where = ["edges.n > 0 AND edges.n < 3", "nodes.b = 2"]
    session.run("m", nodes=save(NODES), edges=save(EDGES), derive=derive, where=where, **FIT)
    edges = EDGES.assign(weight=EDGES.n * 2).query("0 < n < 3")
    session.run("by-hand", nodes=NODES.assign(a=NODES.a / 2), edges=edges, **FIT)
    ends = [{"source": 50, "target": 3}, {"source": 50, "target": 30}]
    raw = [ends[0] | {"n": 2}, ends[1] | {"n": 0}]
    expected = session.score("by-hand", [{"id": 50, "a": 4.5, "b": 2}], [ends[0] | {"weight": 4}])
    found = session.score("m", [{"id": 50, "a": 9, "b": 2}], raw)
    assert chances(found) == pytest.approx(chances(expected))
    changed = session.score("m", known=[{"id": 7, "a": 30, "b": 2}])
    assert chances(changed) == pytest.approx(
        chances(session.score("by-hand", known=[{"id": 7, "a": 15}]))
    )
    with pytest.raises(InputError, match="needs all its columns: 'a', 'b'"):
        session.score("m", known=[{"id": 7, "a": 30}])
    with pytest.raises(InputError, match=r"Node 1 doesn't meet .*b = 2"):
        session.score("m", [{"id": 50, "a": 9, "b": 3}])


def test_a_column_without_values_is_null_until_it_has_some(session, save):
    derive = {"nodes.c": "coalesce(later * 2, a)", "nodes.d": "coalesce(note != 'x', false)"}
    nodes = save(NODES.assign(later=None, note=None))
    session.run("m", nodes=nodes, edges=EDGES, derive=derive, ignore_column=["later"], **FIT)
    derived = session.score("m", [{"id": 50, "later": 15, "note": ""}])
    assert chances(derived) == chances(session.score("m", [{"id": 50, "c": 30, "d": False}]))


def test_documents_may_join_their_text(session):
    texts = NODES.assign(title=NODES.label + " news", body="some words")
    result = session.run(
        "m", documents=texts, derive={"text": "title || ' ' || body"}, where="a != 3"
    )
    found = session.score("m", [{"id": "x", "title": "yes news", "body": "words", "a": 1}])
    assert chances(found)[0] > 0.5
    assert result["graph"]["nodes"] == 39
    assert result["graph"]["report"]["filtered_rows"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"derive": "nodes.c=labl || 'x'"}, r"derive.c = \"labl \|\| 'x'\".*Did you mean 'label'"),
        ({"derive": "c=a"}, "start it with nodes. or edges."),
        ({"derive": ["nodes.c=d", "nodes.d=c"]}, "no column 'c'"),
        ({"where": "nodes.a"}, "must be true or false"),
        ({"where": "nodes.a > 99"}, "keeps no row"),
        ({"where": "nodes.id + 1 > 2"}, "Here id is VARCHAR"),
        ({"derive": "nodes.c=if(a < 30, '1', 'x')::INT"}, r"csv, row 32.*'x'"),
    ],
)
def test_a_fault_names_the_expression_and_the_remedy(session, save, options, message):
    with pytest.raises(InputError, match=message):
        session.ingest("g", nodes=save(NODES), edges=EDGES, **options)


def test_the_memory_that_a_refusal_names_is_enough_for_expressions(session, save):
    def with_minimum(command, **options):
        with pytest.raises(InputError, match="minimum memory") as refusal:
            command("m", **options, memory="100MiB")
        assert "deriving" not in str(refusal.value)
        return command("m", **options, memory=re.findall(r"\d+MiB", str(refusal.value))[-1])

    raw = {"customers": CUSTOMERS, "orders": ORDERS, "checks": CHECKS}
    tables = {name: TABLES[name] | {"path": save(raw[name])} for name in raw}
    with_minimum(session.run, predict="checks", tables=tables, label_horizon="1d", model="trees")
    assert with_minimum(session.update, rows={"orders": save(ORDERS[:3].assign(price=2))})["model"]
