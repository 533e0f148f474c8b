"""Edges to rank, as they are stored: the ids of the two ends, the merging and the split."""

import numpy as np
import pandas as pd
import pytest

from hopline.errors import InputError
from hopline.workers.kinds.interactions import reading, sorting
from hopline.workers.kinds.interactions.stored import edges_of, items_of
from tests.purchases import catalogue, purchases, with_days, with_split


def stored_edges(store, name="g"):
    graph = store.graph(name)
    edges, users = edges_of(graph).open(), graph.ids()
    table = {
        "user": users.take(np.repeat(np.arange(len(users)), np.diff(edges.indptr))).to_pylist(),
        "item": items_of(graph).ids().take(edges.targets).to_pylist(),
        "split": np.array(["train", "val", "test"])[edges.splits],
    }
    table |= {} if edges.weights is None else {"weight": edges.weights}
    table |= {} if edges.times is None else {"day": pd.to_datetime(edges.times, unit="s")}
    return pd.DataFrame(table)


@pytest.fixture
def read(session, store):
    def read(edges, task="recommend", **options):
        session.ingest("g", edges=edges, task=task, **options)
        return stored_edges(store)

    return read


def rows(table, *columns):
    return sorted(table[[*columns]].itertuples(index=False, name=None))


@pytest.mark.parametrize(
    "names", [("user", "item"), ("CustomerID", "StockCode"), ("userId", "movieId"), ("from", "to")]
)
def test_the_ends_are_found_by_name_and_have_ids_of_their_own(read, store, tmp_path, names):
    path = tmp_path / "edges.csv"
    path.write_text(f"note,{names[1]},{names[0]},rating\nx,7,7,5\ny,8,7.0,1\nz,7,9,2\n")
    assert rows(read(path), "user", "item") == [("7", "7"), ("7", "8"), ("9", "7")]
    assert store.graph("g").manifest.nodes == 2


def test_a_customer_comes_before_other_names_and_two_are_refused(read):
    table = pd.DataFrame({"source": "web", "user_name": "Ann", "user_id": ["7"], "sku": "x"})
    assert rows(read(table), "user", "item") == [("7", "x")]
    with pytest.raises(InputError, match="--source-column"):
        read(table.assign(account="a"))


def test_a_random_split_is_even_within_each_source_whatever_the_order(read, store, monkeypatch):
    table = purchases(each=30)
    found, digest = read(table), store.graph("g").manifest.digest
    counts = found.groupby(["user", "split"]).size().unstack(fill_value=0)
    assert (counts[["val", "test"]].sub(counts.sum(axis=1) / 10, axis=0).abs() < 1).all().all()
    assert rows(found, "user", "item") == rows(table, "user", "item")
    monkeypatch.setattr(reading, "SPILL_EDGES", 100)
    monkeypatch.setattr(sorting, "BLOCK_EDGES", 200)
    read([pd.concat([table, table[:500]]).sample(frac=1, random_state=0), table[:300]])
    assert store.graph("g").manifest.digest == digest
    assert store.graph("g").manifest.report["merged_edges"] == 800


def test_a_source_keeps_its_only_edge_for_training(read):
    assert {*read(purchases(each=1))["split"]} == {"train"}


def test_a_split_column_is_kept(read):
    table = with_split(purchases())
    assert rows(read(table), "user", "item", "split") == rows(table, "user", "item", "split")
    with pytest.raises(InputError, match=r"row 1, column 'split'.*--time-column"):
        read(table.assign(split="2024-01-01"))


def test_times_put_the_latest_edges_in_the_test_and_keep_repeats(read):
    table = with_days(pd.concat([purchases()] * 2))
    found = read(table, time_column="day")
    assert rows(found, "user", "item", "day") == rows(table, "user", "item", "day")
    days = found.groupby("split")["day"].agg(["min", "max", "size"])
    assert days["max"]["train"] < days["min"]["val"] <= days["max"]["val"] < days["min"]["test"]
    assert days["size"]["test"] == pytest.approx(len(table) / 10, rel=0.2)
    found = read(table, time_column="day", test_from="2024-03-01", as_of="2024-03-20")
    tested = found["day"][found["split"] == "test"]
    assert [tested.min(), tested.max()] == [*pd.to_datetime(["2024-03-01", "2024-03-20"])]


def test_times_that_are_not_used_are_pointed_out(session):
    report = session.ingest("g", edges=with_days(purchases()), task="recommend")["graph"]["report"]
    assert "--time-column 'day'" in report["warnings"][0]


@pytest.mark.parametrize(("duplicates", "weight"), [("max", 3), ("sum", 5)])
def test_the_rows_of_a_pair_are_merged(read, duplicates, weight):
    table = pd.DataFrame({"user": "a", "item": ["x", "x", "y"], "weight": [2, 3, 1]})
    assert rows(read(table, duplicates=duplicates), "item", "weight") == [("x", weight), ("y", 1)]


def test_an_undirected_link_has_one_split_in_both_directions(read):
    table = purchases().set_axis(["source", "target"], axis=1)
    found = read(table, "links")
    assert rows(found, "user", "item", "split") == rows(found, "item", "user", "split")
    assert (found["user"] != found["item"]).all()
    assert (found["split"] == "test").mean() == pytest.approx(0.1, abs=0.04)
    assert len(read(table, "links", directed=True)) == (table["source"] != table["target"]).sum()


def test_a_table_of_items_lists_all_that_may_be_named(read, store):
    table, some = purchases(), catalogue()[1:]
    with pytest.raises(InputError, match="--nodes has no id '0'"):
        read(table, nodes=some)
    assert "0" not in {*read(table, nodes=some, unknown_nodes="drop")["item"]}
    assert len(read(table, nodes=some, unknown_nodes="add")) == len(table)
    assert items_of(store.graph("g")).features().shape == (160, store.graph("g").manifest.features)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ({"user": ["a", None], "item": "x"}, {}, "row 2: an end of the edge is missing"),
        ({"user": ["a"], "item": "x", "split": "test"}, {}, "No edge is for training"),
        ({"a": ["a"], "b": "x", "c": "y"}, {}, "--source-column"),
        ({"user": ["a"], "item": "x"}, {"test_from": "2024-01-01"}, "need --time-column"),
        ({"user": ["a"], "item": "x"}, {"hops": 3}, "no use for --hops"),
        ({"user": ["a"], "item": "x"}, {"l2": 1}, "no use for --l2"),
        ({"user": ["a"], "item": "x"}, {"model": "gcn"}, "gcn can't rank"),
        ({"user": ["a"], "item": "x"}, {"label_column": "item"}, "no use for --label-column"),
    ],
)
def test_what_cannot_be_ranked_is_refused(session, table, options, message):
    with pytest.raises(InputError, match=message):
        session.run("g", edges=pd.DataFrame(table), task="recommend", **options)
    assert not session.list()["models"]


def test_the_options_of_ranking_need_edges_that_were_read_for_it(session):
    table = purchases().set_axis(["source", "target"], axis=1)
    session.ingest("g", edges=table)
    with pytest.raises(InputError, match="--task links needs a table of --edges that is read for"):
        session.train("g", task="links")
    with pytest.raises(InputError, match="classification has no use for --repeats-allowed"):
        session.train("g", repeats_allowed=True)
