"""A question's examples are those that plain pandas gives."""

import duckdb
import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from hopline.storage.graphs.graph import Split
from hopline.workers.kinds.linked.question import examples, formulas
from tests.questions import DAY, START, expected_labels, random_shop

TARGETS = {
    "count(orders) = 0": lambda w: w("count", "orders") == 0,
    "sum(orders.amount)": lambda w: w("sum", "orders", "amount"),
    "mean(Orders.Amount) FILTER (WHERE status = 'paid')": lambda w: w(
        "mean", "orders", "amount", "status == 'paid'"
    ),
    "max(orders.amount) - min(orders.amount)": lambda w: (
        w("max", "orders", "amount") - w("min", "orders", "amount")
    ),
    "count(orders) FILTER (WHERE status IS NULL OR amount > 20.5) / count(orders)": lambda w: (
        w("count", "orders", where="status.isna() or amount > 20.5") / w("count", "orders")
    ),
    "count(orders.status) / count(gifts[giver]) > 1": lambda w: (
        w("count", "orders", "status") > w("count", "given")
    ).where(w("count", "given") > 0),
    "sum(orders.lines.units * orders.lines.product.price)": lambda w: w(
        "sum", "lines", "units * price"
    ),
    "count(orders.lines) FILTER (WHERE orders.status = 'paid' AND product <> 'a')": lambda w: w(
        "count", "lines", where="status == 'paid' and product != 'a'"
    ),
    "count(DISTINCT orders.lines.product)": lambda w: w("nunique", "lines", "product"),
    "CASE WHEN count(orders) > 1 THEN 'often, 2d)' WHEN count(orders) = 1 THEN 'once' END": (
        lambda w: w("count", "orders").clip(upper=2).map({2: "often, 2d)", 1: "once"})
    ),
}
AMONG = {
    None: None,
    "count(orders, 40d) > 0": lambda w: w.last(40)("count", "orders") > 0,
    "sum(orders.lines.units) > 6 OR count(gifts[giver], 3w) > 0": lambda w: (
        (w("sum", "lines", "units") > 6) | (w.last(21)("count", "given") > 0)
    ),
    "distinct(orders.status, 90d) > 1": lambda w: w.last(90)("nunique", "orders", "status") > 1,
}


@pytest.fixture
def labels(session, tmp_path):
    def write(shop, **options):
        session.labels(out=tmp_path / "labels.parquet", workers=1, **shop.options | options)
        return pd.read_parquet(tmp_path / "labels.parquet")

    return write


def by_example(frame):
    assert not frame.duplicated(["id", "cutoff"]).any()
    return frame.set_index(["id", "cutoff"]).label.to_dict()


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(10, 40))]
)
def test_labels_equal_pandas(labels, monkeypatch, seed):
    shop, rng = random_shop(seed + seed // 10), np.random.default_rng(seed)
    target, among = [*TARGETS][seed % 10], [*AMONG][rng.integers(len(AMONG))]
    horizon, every = [(20, 20), (21, 7), (10, 25)][rng.integers(3)]
    test_from = START + 150 * DAY if rng.random() < 0.5 else None
    if seed % 3 == 2:  # so that a list of rows is cut in the middle
        monkeypatch.setattr(formulas, "_ROWS_AT_ONCE", 37)
    given = {"horizon": f"{horizon}d", "every": f"{every}d", "among": among, "test_from": test_from}
    found = labels(shop, target=target, **given)
    cutoffs = sorted(found.cutoff.unique())
    expected = expected_labels(shop, cutoffs, horizon, TARGETS[target], AMONG[among])
    are_amounts = found.label.dtype == float
    assert by_example(found) == (pytest.approx(expected, rel=1e-12) if are_amounts else expected)

    anchor, spans = test_from or shop.latest - horizon * DAY, found.groupby("split").cutoff
    assert not any((cutoff - anchor) % (every * DAY) for cutoff in cutoffs)
    assert cutoffs[-1] + horizon * DAY <= shop.latest < cutoffs[-1] + (horizon + every + 9) * DAY
    for earlier, later in (("train", "val"), ("val", "test")):
        assert 0 <= (spans.min()[later] - spans.max()[earlier]).days - horizon < every


def test_among_may_use_the_entitys_own_columns(labels):
    shop = random_shop(0)
    ages = shop.frames["customers"].set_index("id").age

    def among(window):
        return (ages[window.entities] > 30) & (
            window("count", "orders") * 10 < ages[window.entities]
        )

    asked = {"target": "count(orders) = 0", "horizon": "30d"}
    found = labels(shop, among="customers.age > 30 AND count(orders) * 10 < age", **asked)
    target = TARGETS["count(orders) = 0"]
    assert by_example(found) == expected_labels(shop, found.cutoff.unique(), 30, target, among)


def test_ids_that_were_saved_as_floats_are_whole_numbers(session, tmp_path):
    orders = random_shop(3).raw("orders")
    orders.assign(customer=orders.customer.str[1:] + ".0").to_csv(path := tmp_path / "orders.csv")
    table = {"path": str(path), "time_column": "placed", "links": {"customer": "customers"}}
    asked = {"target": "count(orders) = 0", "horizon": "20d", "out": tmp_path / "labels.parquet"}
    session.labels(predict="customers", tables={"orders": table}, **asked)
    assert {*pd.read_parquet(asked["out"]).id} <= {*orders.customer.str[1:]}


def test_no_cutoff_lies_where_the_targets_table_has_no_rows(labels):
    shop = random_shop(3)
    orders = shop.frames["orders"]
    shop.frames["orders"] = orders = orders[orders.known.between("2024-03-01", "2024-06-01")]
    shop.frames["lines"] = shop.frames["lines"].query("order in @orders.id")
    found = labels(shop, target="count(orders) = 0", horizon="10d", every="1d")
    assert found.cutoff.min() - orders.placed.min() < DAY
    assert orders.placed.min() <= found.cutoff.min()
    assert 10 * DAY <= orders.known.max() - found.cutoff.max() < 11 * DAY


def test_a_row_dated_1970_adds_no_cutoffs(labels):
    shop, asked = random_shop(2), {"target": "count(orders) = 0", "horizon": "20d"}
    clean, orders = labels(shop, **asked), shop.frames["orders"]
    stray = orders[:1].assign(id="stray", placed=pd.Timestamp("1970-01-01"))
    shop.frames["orders"] = pd.concat([orders, stray], ignore_index=True)
    pd.testing.assert_frame_equal(labels(shop, **asked), clean)


def test_cutoffs_end_a_horizon_before_the_latest_time_though_as_of_is_later(labels):
    shop, asked = random_shop(3), {"target": "count(orders) = 0", "horizon": "20d"}
    later = labels(shop, **asked, as_of=(shop.latest + 2 * DAY).isoformat())
    pd.testing.assert_frame_equal(later, labels(shop, **asked))


def test_too_many_training_examples_are_sampled_and_it_says_so(
    session, labels, monkeypatch, tmp_path
):
    shop, asked = random_shop(3), {"target": "sum(orders.amount)", "horizon": "7d", "every": "1d"}
    whole = labels(shop, **asked)
    monkeypatch.setitem(examples.MOST_EXAMPLES, Split.TRAIN, 500)
    result = session.labels(out=tmp_path / "some.parquet", **shop.options, **asked)
    some = pd.read_parquet(tmp_path / "some.parquet")
    assert by_example(some).items() <= by_example(whole).items()
    sizes, all_sizes = some.split.value_counts(), whole.split.value_counts()
    assert 400 < sizes["train"] < 600 < all_sizes["train"]
    assert sizes["test"] == all_sizes["test"]
    assert "sample" in result["question"]["sentence"]
    assert f"{sizes['train']} train" in result["question"]["sentence"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "count(gifts) > 0"}, r"gifts\[giver\] or gifts\[taker\]"),
        ({"target": "count(gifts[sender]) > 0"}, r"gifts\[giver\] or gifts\[taker\]"),
        ({"target": "sum(lines.units)"}, "no table 'lines' links to 'customers'.*'orders.lines'"),
        ({"target": "sum(orders.amont)"}, "no column 'amont'. Did you mean 'amount'"),
        ({"target": "sum(orders)"}, "needs a column after 'orders'.*'amount'"),
        ({"target": "sum(orders.status)"}, "text or a date stands where a number"),
        ({"target": "count(orders) FILTER (WHERE status = paid)"}, "single quotes"),
        ({"target": "count(orders, 7d) > 0"}, "covers the horizon"),
        ({"target": "count(orders) > age"}, "what happens after the cutoff"),
        ({"target": "count(*)"}, "which rows to count"),
        ({"target": "mean(sum(orders.amount))"}, "within another"),
        ({"target": "distinct(orders.status)"}, "ends in a link"),
        ({"target": "count(orders) >"}, "isn't one SQL expression"),
        ({"target": "count(orders) > (SELECT 1)"}, "subquery"),
        ({"target": "count(orders) > random()"}, "random"),
        ({"target": "count(orders) >= 0"}, "'true' in all .* training examples"),
        ({"among": "count(orders)"}, "true or false"),
        ({"among": "orders.amount > 3"}, "column of many rows"),
        ({"among": "count(orders, 3 months) > 0"}, "is a window"),
        ({"among": "age > 200"}, "admits none"),
        ({"horizon": "90d"}, r"too short for this horizon.*at most \d+d"),
        ({"horizon": None}, "--horizon"),
        ({"test_from": "2030-01-01"}, "No cutoff is left for the test split"),
        ({"label_column": "age"}, "makes its own labels"),
    ],
)
def test_what_cannot_be_answered_is_refused(labels, options, message):
    with pytest.raises(InputError, match=message):
        labels(random_shop(0), **{"target": "count(orders) = 0", "horizon": "20d"} | options)


@pytest.mark.slow
def test_the_labels_of_retail_are_those_of_plain_sql(session, data, tmp_path):
    folder = data / "retail"
    expected = duckdb.execute(
        """
        WITH aged AS (
            SELECT CustomerID::BIGINT::TEXT AS id, cutoff, Quantity * UnitPrice AS amount,
                epoch(cutoff - InvoiceDate) / 86400 AS age
            FROM read_parquet(?), generate_series(
                TIMESTAMP '2011-01-03', TIMESTAMP '2011-11-09', INTERVAL 10 DAY) AS days(cutoff)
            WHERE CustomerID IS NOT NULL AND Quantity > 0
        )
        SELECT id, cutoff, coalesce(sum(amount) FILTER (age < 0 AND age >= -30), 0) AS label,
            CASE WHEN cutoff <= '2011-06-12' THEN 'train' WHEN cutoff >= '2011-09-10' THEN 'test'
                WHEN cutoff BETWEEN '2011-07-12' AND '2011-08-11' THEN 'val' END AS split
        FROM aged GROUP BY id, cutoff HAVING bool_or(age >= 0 AND age < 90) AND split IS NOT NULL
        ORDER BY id, cutoff
        """,
        [str(folder / "lines.parquet")],
    ).df()
    out = tmp_path / "labels.parquet"
    session.labels(config=folder / "hopline.toml", target="sum(lines.amount)", out=out)
    found = pd.read_parquet(out).sort_values(["id", "cutoff"], ignore_index=True)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, rtol=1e-12)
