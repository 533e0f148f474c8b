"""What a day's rows mean: empty labels, ids that were saved as floats, and ends that come late."""

import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.storage.store import Store
from tests.changes import predictions

RNG = np.random.default_rng(0)
NODES = pd.DataFrame({"id": range(60), "x": RNG.normal(size=60), "label": ["a", "b"] * 30})
NODES["split"] = ["train"] * 40 + ["val"] * 10 + ["test"] * 10
EDGES = pd.DataFrame(RNG.integers(60, size=(200, 2)), columns=["source", "target"])
EDGES = EDGES.assign(weight=RNG.random(200)).drop_duplicates(["source", "target"])
ORDERS = pd.DataFrame({"id": range(200), "customer": RNG.integers(60, size=200)})
ORDERS["amount"] = RNG.random(200)
FIT = {"model": "sgc", "l2": 0.01}


class EdgeList:
    def tables(self, nodes=NODES):
        return {"nodes": nodes, "edges": EDGES}

    def rows(self, nodes):
        return {"nodes": nodes}

    def removals(self, nodes):
        return {"remove_nodes": nodes}


class Linked:
    def tables(self, nodes=NODES, orders=ORDERS):
        orders = {"path": orders, "links": {"customer": "customers"}}
        return {"tables": {"customers": {"path": nodes}, "orders": orders}, "predict": "customers"}

    def rows(self, nodes):
        return {"rows": {"customers": nodes}}

    def removals(self, nodes):
        return {"remove_rows": {"customers": nodes}}


both_kinds = pytest.mark.parametrize("kind", [EdgeList(), Linked()], ids=["edge list", "linked"])


def stored_keys(store):
    """Each node's label and split, by id."""
    graph = store.model("m").graph()
    classes, ids = [*graph.class_array().to_pylist(), None], graph.ids().to_arrow().to_pylist()
    return dict(
        zip(
            ids,
            zip([classes[at] for at in graph.labels()], graph.split(), strict=True),
            strict=True,
        )
    )


def as_floats(frame, *columns):
    return frame.astype(dict.fromkeys(columns, float)).astype(dict.fromkeys(columns, str))


def assert_equal_to_apply(store, tmp_path, tables):
    whole = hopline.open(shutil.copytree(tmp_path / "store", tmp_path / "whole"), workers=1)
    report = whole.apply("m", **tables)["graph"]["report"]
    found, wanted = predictions(store, "m"), predictions(Store(tmp_path / "whole"), "m")
    pd.testing.assert_frame_equal(found, wanted, atol=1e-4, rtol=0)
    for field in ("links", "dropped_edges", "edge_rows"):
        assert store.model("m").manifest.input.report.get(field) == report.get(field)
    shutil.rmtree(tmp_path / "whole")


@both_kinds
def test_an_absent_or_empty_label_is_kept_and_no_label_clears_it(session, store, kind):
    session.run("m", **kind.tables(), **FIT)
    wanted = stored_keys(store)
    session.update("m", **kind.rows(NODES[38:42][["id", "x"]]))
    assert stored_keys(store) == wanted
    day = NODES[:4].assign(label=[None, "a", "-1", ""], split=["val", None, "", "unused"])
    session.update("m", **kind.rows(day), no_label="-1")
    wanted |= {"0": ("a", 2), "1": ("a", 1), "2": (None, 1), "3": ("b", 0)}
    assert stored_keys(store) == wanted


def test_a_node_keeps_its_group_and_its_date(session, store):
    days = pd.date_range("2024-01-01", periods=30).repeat(2)
    nodes = NODES.assign(home=NODES["id"] // 2, label=["a", "a", "b", "b"] * 15, split=days)
    session.run("m", nodes=nodes, edges=EDGES, group_column="home", **FIT)
    keys, before = stored_keys(store), predictions(store, "m")
    session.update("m", nodes=nodes[-5:][["id", "x"]])
    session.update("m", nodes=nodes[:5].assign(home=None, split=None, label=None))
    assert stored_keys(store) == keys
    pd.testing.assert_frame_equal(predictions(store, "m"), before, atol=1e-5)


@both_kinds
@pytest.mark.parametrize("first", ["7", "7.0"])
def test_ids_that_were_saved_as_floats_are_the_same_nodes(session, store, kind, first):
    old, new = (lambda frame: frame), (lambda frame: as_floats(frame, "id"))
    tables = kind.tables()
    if first == "7.0":
        old, new = new, old
        tables = Linked().tables(old(NODES), as_floats(ORDERS, "id", "customer"))
        if isinstance(kind, EdgeList):
            tables = {"nodes": old(NODES), "edges": as_floats(EDGES, "source", "target")}
    session.run("m", **tables, **FIT)
    day = NODES[:3].assign(id=[7, 8, 60])
    changes = session.update("m", **kind.rows(new(day)), **kind.removals(new(NODES[9:10])))[
        "changes"
    ]
    counts = changes.get("nodes") or changes["tables"]["customers"]
    assert counts == {"added": 1, "replaced": 2, "removed": 1}
    assert first.replace("7", "60") in stored_keys(store)
    if isinstance(kind, Linked):
        rows, gone = {"orders": new(ORDERS[:2].assign(customer=60))}, {"orders": new(ORDERS[5:6])}
        changes = session.update("m", rows=rows, remove_rows=gone)["changes"]
        assert changes["tables"] == {"orders": {"added": 0, "replaced": 2, "removed": 1}}


def test_an_edge_counts_from_the_day_that_its_ends_have_come(session, store, tmp_path):
    reading = {"unknown_nodes": "drop", "directed": True}
    session.run("m", nodes=NODES[:52], edges=EDGES[:120], **reading, **FIT)
    session.update("m", edges=EDGES[120:])
    session.update("m", nodes=NODES[52:55])
    assert_equal_to_apply(store, tmp_path, {"nodes": NODES[:55], "edges": EDGES})
    cut = EDGES[EDGES["target"] == 57][:1]
    session.update("m", remove_edges=cut, remove_nodes=NODES[3:4][["id"]])
    session.update("m", nodes=NODES[55:])
    edges = EDGES.drop(cut.index).query("source != 3 and target != 3")
    whole = session.ingest("whole", nodes=NODES.drop(3), edges=edges, directed=True)["graph"]
    graph = store.model("m").manifest.input
    assert (graph.edges, graph.report["dropped_edges"]) == (whole["edges"], 0)
    assert session.verify()["damage"] == []


def test_a_link_counts_from_the_day_that_its_row_has_come(session, store, tmp_path):
    kind = Linked()
    session.run("m", **kind.tables(NODES[:52], ORDERS[:120]), unknown_nodes="drop", **FIT)
    late = ORDERS[:120].query("customer >= 52")
    moved = late[:1].assign(customer=5)
    rows = {"orders": pd.concat([ORDERS[120:], moved])}
    session.update("m", rows=rows, remove_rows={"orders": late[1:2], "customers": NODES[3:4]})
    orders = pd.concat([ORDERS.drop(late.index[:2]), moved])
    session.update("m", **kind.rows(NODES[52:55]))
    assert_equal_to_apply(store, tmp_path, kind.tables(NODES[:55].drop(3), orders))
    session.update("m", **kind.rows(NODES.loc[[3, *range(55, 60)]]))
    assert_equal_to_apply(store, tmp_path, kind.tables(NODES, orders))
    assert session.verify()["damage"] == []


MARKS = {
    "__deleted": ["false", "true", False, "false", "TRUE"],
    "_change_type": ["update_preimage", "delete", "update_postimage", "insert", "delete"],
    "op": ["u", "d", "u", "c", "d"],
    "deleted_at": [None, "2024-03-01 10:00:00", None, None, "2024-03-02"],
}


@both_kinds
def test_a_change_file_is_refused_until_its_column_of_removals_is_named(session, store, kind):
    session.run("m", **kind.tables(), **FIT)
    # 1 is updated, 2 is deleted, and 60 comes and goes. A deleted row may have lost its values.
    changes = pd.DataFrame({"id": [1, 2, 1, 60, 60], "x": [0, None, 1, 2, None]})
    changes["label"] = ["b", None, "a", "a", None]
    for name, marks in MARKS.items():
        day = kind.rows(changes.assign(**{name: pd.Series(marks, dtype="string")}))
        with pytest.raises(hopline.InputError, match=f"Give --deleted-column '{name}'"):
            session.update("m", **day, version=1)
        session.update("m", **day, deleted_column=name, version=1, gates=False)
        keys = stored_keys(store)
        assert (keys["1"], "2" in keys, len(keys)) == (("a", 1), False, 59)
    for rows, words in [
        (NODES[:1].assign(lost="d"), "None of the day's rows has the column 'gone'"),
        (NODES[:2].assign(gone=["no", "maybe"]), "row 2, column 'gone': 'maybe' doesn't say"),
    ]:
        with pytest.raises(hopline.InputError, match=words):
            session.update("m", **kind.rows(rows), deleted_column="gone")


def test_the_changes_of_edges_are_made_in_the_order_of_their_commits(session, store, tmp_path):
    session.run("m", nodes=NODES, edges=EDGES, directed=True, **FIT)
    lighter, new = EDGES[:1].assign(weight=0.001), EDGES[1:2].assign(source=0, target=0)
    changes = [
        (lighter, "update_postimage", 1),
        (EDGES[:1], "update_preimage", 1),
        (new, "delete", 3),
        (new, "insert", 2),
        (EDGES[2:3], "delete", 2),
    ]
    edges = pd.concat(
        rows.assign(_change_type=how, _commit_version=at) for rows, how, at in changes
    )
    session.update("m", edges=edges, deleted_column="_change_type")
    wanted = pd.concat([lighter, EDGES[1:2], EDGES[3:]])
    whole = hopline.open(shutil.copytree(tmp_path / "store", tmp_path / "whole"), workers=1)
    whole.apply("m", nodes=NODES, edges=wanted)
    found = predictions(Store(tmp_path / "whole"), "m")
    pd.testing.assert_frame_equal(predictions(store, "m"), found, atol=1e-5, rtol=0)


def test_a_row_that_where_no_longer_keeps_is_removed(session):
    tables = Linked().tables()
    tables["tables"]["orders"]["where"] = "amount >= 0"
    session.run("m", **tables, **FIT)
    result = session.update("m", rows={"orders": ORDERS[:2].assign(id=[0, 900], amount=-1.0)})
    assert result["changes"]["tables"] == {"orders": {"added": 0, "replaced": 0, "removed": 1}}
    assert not [one for one in result["warnings"] if "to remove" in one]
    session.run("n", **EdgeList().tables(), where="nodes.x < 100", **FIT)
    assert session.update("n", nodes=NODES[:1].assign(x=200.0))["changes"]["nodes"]["removed"] == 1


@both_kinds
def test_apply_keeps_no_deleted_rows_of_a_change_file(session, kind):
    session.run("m", **kind.tables(), **FIT)
    marked = NODES.assign(__deleted=NODES["id"] == 2)
    with pytest.raises(hopline.InputError, match="update with --deleted-column '__deleted'"):
        session.apply("m", **kind.tables(marked))
    assert session.apply("m", **kind.tables(marked), ignore_column="__deleted")["live"]


def test_apply_takes_marks_that_the_models_own_tables_had_or_that_where_reads(session):
    tables = {"nodes": NODES, "edges": EDGES.assign(_op="c")}
    session.run("m", **tables, **FIT, unknown_nodes="drop")
    tables["nodes"] = NODES.assign(__deleted=NODES["id"] == 2)
    assert session.apply("m", **tables, where="nodes.NOT __deleted")["model"]["nodes"] == 59


def test_a_later_cutoff_counts_though_the_files_were_given_before(session, store):
    orders = ORDERS.assign(at=pd.Timestamp("2024-01-01") + pd.to_timedelta(ORDERS["id"], "h"))
    tables = Linked().tables(orders=orders)
    tables["tables"]["orders"]["time_column"] = "at"
    session.run("m", **tables, **FIT, as_of="2024-01-03")

    def quiet_day(as_of):
        return session.update("m", rows={"orders": orders[:0]}, as_of=as_of, gates=False)

    quiet_day("2024-01-04")
    later = quiet_day("2024-01-08")
    assert (later["live_version"], len(later["skipped"])) == (3, 1)
    assert quiet_day("2024-01-08")["reused"] and quiet_day("2024-01-04")["reused"]
    served = predictions(store, "m")
    session.apply("m", **tables, as_of="2024-01-08", gates=False)
    pd.testing.assert_frame_equal(served, predictions(store, "m"), atol=1e-4)
