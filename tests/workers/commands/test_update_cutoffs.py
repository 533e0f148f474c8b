"""What is too late or too early for one day is not lost to the next."""

import numpy as np
import pandas as pd
import pytest

from hopline.cli.main import main
from tests.changes import predictions
from tests.leaky import business, options_for

FIT = {"model": "sgc", "l2": 0.01, "hops": 1, "workers": 1}
RNG = np.random.default_rng(0)
NODES = pd.DataFrame({"id": range(60), "x": RNG.normal(size=60), "label": ["a", "b"] * 30})
CALLS = pd.DataFrame({"source": range(30), "target": range(30, 60)})
CALLS["at"] = pd.date_range("2024-01-01", periods=30)
TIMED = {"nodes": NODES, "time_column": "at", "duplicates": "sum"}


def calls(store):
    return store.model("m").graph().adjacency("in").degrees().sum() / 2


@pytest.mark.parametrize("delay", [0, 2])
def test_edges_that_were_too_late_come_with_their_file_once(session, store, tmp_path, delay):
    (folder := tmp_path / "calls").mkdir()
    CALLS.to_csv(folder / "1.csv", index=False)
    session.run("m", **TIMED, edges=folder, as_of="2024-01-10", delay=f"{delay}d", **FIT)

    def give(**options):
        result = session.update("m", edges=str(folder), workers=1, **options)
        return calls(store), len(result["skipped"])

    assert give(as_of="2024-01-10") == (10 - delay, 1)
    assert give(as_of="2024-01-15") == (15 - delay, 0)
    CALLS.assign(at=CALLS["at"] + pd.Timedelta(days=10)).to_csv(folder / "2.csv", index=False)
    assert give(as_of="2024-01-15") == (20 - 2 * delay, 1)
    assert give(as_of="2024-02-05") == (56 - delay, 0)
    assert give() == (60, 1)
    assert give() == (60, 1)


def test_a_change_files_removals_are_not_made_twice(session, store):
    session.run("m", **TIMED, edges=CALLS, **FIT)
    day = CALLS.iloc[[0, 0, 1]].assign(gone=[True, False, False])
    day["at"] = ["2024-02-01", "2024-02-02", "2024-02-09"]
    for as_of, count in {"2024-02-05": 30, "2024-02-10": 31}.items():
        session.update("m", edges=day, deleted_column="gone", as_of=as_of, workers=1)
        assert calls(store) == count


@pytest.mark.parametrize("own_split", [False, True])
def test_a_row_that_waits_for_its_time_keeps_its_label(session, store, own_split):
    orders = pd.DataFrame({"id": range(60), "at": pd.date_range("2024-01-01", periods=60)})
    items = NODES.assign(order=range(60))
    if own_split:
        items["split"] = ["train"] * 40 + ["val"] * 10 + ["test"] * 10

    def tables(orders, items):
        own = {"links": {"order": "orders"}, "time_link": "order", "path": items}
        own |= {"unknown_nodes": "drop", "missing_time": "drop"}
        both = {"items": own, "orders": {"path": orders, "time_column": "at"}}
        return {"predict": "items", "tables": both, "label_horizon": "0", **FIT}

    session.run("m", **tables(orders[:56], items[:58]))
    session.update("m", rows={"items": items[58:]}, remove_rows={"orders": orders[:1]}, workers=1)
    for late in (orders[56:59], orders.iloc[[0, 59]]):
        assert session.update("m", rows={"orders": late}, workers=1)["live"]
    session.run("whole", **tables(orders, items))
    updated, whole = (store.model(name).graph() for name in ("m", "whole"))
    assert updated.ids().to_arrow() == whole.ids().to_arrow()
    assert updated.labels().tolist() == whole.labels().tolist() == [0, 1] * 30
    assert updated.split().tolist() == whole.split().tolist()
    assert session.verify()["damage"] == []


def test_a_day_without_rows_needs_no_file(session, store, tmp_path, capsys):
    tables = business(0, customers=100)
    del tables["checks"]
    question = {"predict": "customers", "target": "count(orders) = 0", "horizon": "30d"}
    session.run("m", **options_for(tables) | question, **FIT)
    as_of = str(tables["orders"]["placed_at"].max().date() + pd.Timedelta(days=2))
    command = ["update", "m", f"--as-of={as_of}", f"--store={tmp_path}/store", "--workers=1"]
    assert main(command) == 0
    assert "change nothing" not in capsys.readouterr().out
    assert session.top("m")["as_of"] == as_of
    assert session.update("m", as_of=as_of, workers=1)["reused"]
    session.apply(
        "m", tables=options_for(tables)["tables"], predict="customers", as_of=as_of, workers=1
    )
    assert store.models.live("m").version == 3
    applied = predictions(store, "m")
    session.live("m", 2)
    pd.testing.assert_frame_equal(predictions(store, "m"), applied, atol=1e-4)
