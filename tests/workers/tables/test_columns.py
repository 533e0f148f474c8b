import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sklearn.preprocessing import StandardScaler

from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.encoders import counting


def table(**columns):
    return {"id": range(len(next(iter(columns.values())))), **columns}


def mixed(rows=300):
    rng = np.random.default_rng(0)
    return table(
        amount=np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(3, 2, rows)),
        year=rng.integers(0, 25, rows),
        country=rng.choice(["NO", "NA", "SE", ""], rows),
        likes=["|".join(rng.choice(list("abcdef"), rng.integers(1, 4))) for _ in range(rows)],
        bio=[" ".join(rng.choice(["red", "fox", "big", "old", "sea"], 6)) for _ in range(rows)],
        joined=rng.integers(10_000, 20_000, rows).astype("datetime64[D]"),
        v=list(rng.normal(size=(rows, 3))),
    )


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        (["1", "2.5", "NA", ""], "number"),
        (["yes", "No", "TRUE"], "number"),
        ([None, None], "category"),
        (["00501", "10001"], "category"),
        (["NO", "NO", "NA", "SE"], "category"),
        (["NO", "NO"], "category"),
        (["yes", "no", "maybe"], "category"),
        (["New York", "San Jose", "New York"], "category"),
        ([[1, 2], [3, 4]], "vector"),
        (["[1, 2]", "[3, 4]"], "vector"),
        (["0.5 1", "2 0.25"], "vector"),
        (["0.5|1", "2|0.25"], "vector"),
        ([[1, 2], [3]], "tags"),
        ([["a"], ["b"]], "tags"),
        ([[], None], "tags"),
        (["1|2", "3", "4", "5"], "tags"),
        (["['a, b', 'c']", "[]"], "tags"),
        (["the cat sat on the mat", "a dog | and a cat too", "so it goes on and on"], "text"),
        (["2024-01-31", "2024-02-01T10:00:00Z"], "date"),
        ([date(2024, 1, 31), None], "date"),
    ],
)
def test_a_type_is_inferred_from_the_values(load, values, kind):
    assert load(table(x=values)).types == {"x": kind}


def test_a_type_can_be_set(load, refusal):
    nodes = table(zip=[10, 20], pair=[[1, 2], [2, 3]])
    graph = load(nodes, column=["ZIP=category", "pair=tags"])
    assert graph.encoders.names == ["zip=10", "zip=20", "pair=1", "pair=2", "pair=3"]
    assert "'zap'" in refusal(nodes, column={"zap": "tags"})
    assert "'zap'" in refusal(nodes, ignore_column="zap")
    assert "--label-column" in refusal(nodes, label_column="zap")


def test_a_category_has_one_spelling(load):
    assert load(table(c=["é", " e\u0301 "])).named == {"c=é": [1, 1]}


def test_a_row_of_totals_is_reported(load):
    warnings = load("id,label\na,gold\nTotal,\n").report["warnings"]
    for part in ("'Total'", "no rows"):
        assert any(part in warning for warning in warnings)


def test_quoted_tags_keep_their_commas(load):
    graph = load(table(t=['["a, b", "c"]', "['c']"]))
    assert graph.named == {"t=a, b": [1, 0], "t=c": [1, 1]}


@pytest.mark.parametrize(
    "values",
    [
        ["1234.5", "-2"],
        ["1,234.50", " -2 "],
        ["1.234,5", "-2"],
        ["1 234,5", "\u22122"],
        ["+1.2345E3", "-2."],
        [Decimal("1234.5"), Decimal(-2)],
    ],
)
def test_numbers_may_be_spelled_in_many_ways(load, values):
    assert load(table(x=values), scale="none").named == {"x": [1234.5, -2]}


def test_a_comma_that_reads_two_ways_needs_the_option(load, refusal):
    nodes = table(x=["1,250", "7"])
    assert "--decimal" in refusal(nodes)
    assert load(nodes, scale="none", decimal="comma").named == {"x": [1.25, 7]}
    assert load(nodes, scale="none", decimal="point").named == {"x": [1250, 7]}


@pytest.mark.parametrize("values", [["$5", "$7"], ["5%", "7%"], ["1.5", "2,5", "3.5"]])
def test_numbers_that_do_not_read_are_never_taken_for_categories(refusal, values):
    assert "is not a number" in refusal(table(x=values))


def test_missing_values_are_filled_flagged_and_counted(load):
    nodes = table(x=[1, -999, 3], c=["a", "?", None], v=[[1.0, 2.0], [3.0, 4.0], None])
    graph = load(nodes, null=["-999", "?"])
    assert graph.named == {
        "x": [-1, 0, 1],
        "x is missing": [0, 1, 0],
        "c=a": [1, 0, 0],
        "c is missing": [0, 1, 1],
        "v[0]": [1, 3, 0],
        "v[1]": [2, 4, 0],
        "v is missing": [0, 0, 1],
    }
    assert graph.report["filled_values"] == 4


def test_auto_standardises_numbers_and_leaves_vectors_and_flags(load):
    graph = load(table(x=[1, 2, 6], flag=[0, 1, 1], v=[[5.0], [6.0], [9.0]]))
    expected = StandardScaler().fit_transform([[1], [2], [6]])
    np.testing.assert_allclose(graph.x, np.c_[expected, [0, 1, 1], [5, 6, 9]], rtol=1e-6)


def test_standard_and_rows_scale_every_feature(load):
    nodes = {name: mixed()[name] for name in ("id", "year", "country", "v")}
    raw = load(nodes, scale="none").x.astype(np.float64)
    standard = StandardScaler().fit_transform(raw)
    np.testing.assert_allclose(load(nodes, scale="standard").x, standard, atol=1e-5)
    assert load(table(a=[1, 0], v=[[3.0], [0.0]]), scale="rows").x.tolist() == [
        [0.25, 0.75],
        [0, 0],
    ]


def test_a_heavy_tail_does_not_swamp_the_rest(load):
    x = load(table(x=[*range(999), 1e12])).x[:, 0]
    assert x[:-1].std() > 0.5
    assert (np.diff(x) > 0).all()


def test_units_offsets_and_order_change_no_feature(load):
    nodes = mixed()
    before = load(nodes)
    nodes |= {"amount": nodes["amount"] * 1000, "year": nodes["year"] + 2000}
    order = np.random.default_rng(1).permutation(300)
    after = load(pa.table(dict(reversed(nodes.items()))).take(order))
    assert sorted(after.named) == sorted(before.named)
    for name, values in after.named.items():
        np.testing.assert_allclose(values, np.array(before.named[name])[order], atol=1e-6)


def test_rare_values_are_pooled_and_text_is_hashed(load):
    values = ["a"] * 30 + ["b"] * 20 + ["c"] * 2 + [f"u{number}" for number in range(48)]
    assert load(table(c=values)).encoders.names == ["c=a", "c=b", "c=c", "c is rare"]
    graph = load(table(c=values, t=values), max_width=2, column={"t": "text"})
    assert (graph.features, sum(graph.named["c is rare"])) == (5, 50)


def test_text_ignores_case_punctuation_and_word_order(load):
    graph = load(table(t=["Red fox, café!", "CAFE\u0301 — fox red", "sea"]), column={"t": "text"})
    assert graph.x[0].tolist() == graph.x[1].tolist()
    assert {name for name, x in graph.named.items() if x[0]} == {"t~red", "t~fox", "t~café"}
    np.testing.assert_allclose(np.linalg.norm(graph.x, axis=1), 1, rtol=1e-6)


def test_frequent_values_are_found_among_too_many_to_hold(monkeypatch):
    monkeypatch.setattr(counting, "_EXACT_BYTES", 1000)
    batches = [[f"{part}-{n}" for n in range(5000)] + ["top"] * 9 + ["next"] * 5 for part in "ab"]
    counted = counting.count_values(lambda: map(from_texts, batches), 2)
    assert (counted.values.to_pylist(), counted.counts.tolist()) == (["top", "next"], [18, 10])
    assert counted.distinct == pytest.approx(10_002, rel=0.01)


@pytest.mark.parametrize(
    "values",
    [
        ["2024-02-01", "2024-03-25 12:00"],
        ["2024-02-01T01:30:00+01:30", "2024-03-25T12:00:00.000Z"],
        ["2024/2/1", "2024/03/25 12:00:00"],
        ["01.02.2024", "25.03.2024 12:00"],
        ["2/1/24 12:00 AM", "3/25/24 12:00 PM"],
        ["1 Feb 2024", "March 25, 2024 12:00"],
        [datetime(2024, 2, 1, tzinfo=UTC), datetime(2024, 3, 25, 12, tzinfo=UTC)],
    ],
)
def test_dates_are_days_since_1970(load, values):
    first = (date(2024, 2, 1) - date(1970, 1, 1)).days
    assert load(table(d=values), scale="none").named == {"d": [first, first + 53.5]}


def test_dates_that_read_both_ways_or_neither_are_refused(load, refusal):
    nodes = table(d=["01/01/1970", "01/02/1970"])
    assert "row 2" in refusal(nodes)
    assert "--date-order" in refusal(nodes)
    assert load(nodes, scale="none", date_order="day-first").named == {"d": [0, 31]}
    assert "row 2" in refusal(table(d=["25/03/2024", "03/25/2024"]))
    assert "row 2" in refusal(table(d=["2024-02-28", "2024-02-30"]))


@pytest.mark.parametrize(("one", "other"), [("plus", "PLUS"), ("a b", "a\u00a0b"), ("x12", "X12")])
@pytest.mark.parametrize("more", ["", "|z"], ids=["category", "tags"])
def test_two_spellings_are_one_value_unless_the_column_is_kept(load, one, other, more):
    nodes = table(plan=[one + more, other + more, one + more, "y", "z"])
    graph = load(nodes, "0 1")
    assert graph.named[f"plan={one}"] == [1, 1, 1, 0, 0] and f"plan={other}" not in graph.named
    assert [one["respelled"] for one in graph.report["columns"] if one["name"] == "plan"] == [1]
    assert load(nodes, "0 1", keep_column="plan").named[f"plan={other}"] == [0, 1, 0, 0, 0]


@pytest.mark.parametrize("scale", ["auto", "rows", "standard"])
def test_saved_encoders_give_a_raw_row_its_stored_features(load, scale):
    nodes = pa.table(mixed())
    graph = load(nodes, scale=scale)
    row = nodes.to_pylist()[7]
    row["joined"] = row["joined"].isoformat()
    raw = {name: pa.array([value]) for name, value in reversed(row.items())}
    encoded = graph.encoders.encode(raw, np.empty((1, graph.features), np.float32))
    np.testing.assert_allclose(encoded[0], graph.x[7], atol=1e-6)


def test_a_value_never_seen_or_not_given_encodes_as_zeros(load):
    encoders = load(table(c=["a", "b"], x=[1, 3])).encoders
    assert encoders.encode({"c": pa.array(["z"])}, np.ones((1, 3), np.float32)).tolist() == [
        [0] * 3
    ]


def test_random_features_follow_from_the_id_alone(load):
    first, second = load((), "1 2\n2 3\n"), load("id,label\n3,p\n9,q\n")
    assert first.types == {"id": "random"}
    assert first.x[2].tolist() == second.x[0].tolist()
    assert abs(np.corrcoef(first.x)[0, 1]) < 0.15


def test_the_encoders_load_neither_dask_nor_torch():
    code = (
        "import sys, hopline.workers.tables.encoders.fitted, hopline.cli.describe_report;"
        "assert not {'dask', 'torch', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
