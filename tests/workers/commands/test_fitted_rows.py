"""What is measured after an `update` or an `apply`: never a row that the weights learnt from."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.changes import predictions

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(RNG.normal(size=(600, 4)), columns=[*"abcd"]).assign(
    id=range(600),
    label=RNG.choice(["no", "yes"], 600),
    at=pd.date_range("2024-01-01", periods=100).repeat(6),
)
EDGES = pd.DataFrame({"source": [0], "target": [1]})
FIT = {"model": "sgc", "l2": 0.01, "metric": "roc_auc"}
UNGATED = {"gates": False}


def edge_list(rows):
    return {"nodes": rows, "edges": EDGES}


def linked(rows):
    return {"tables": {"checks": {"path": rows, "time_column": "at"}}, "predict": "checks"}


def sizes(result):
    found = result["model"]["metrics"]
    return {name: one["nodes"] for name, one in found.items() if name != "baselines"}


def forget_fitted_rows(store):
    """As the last release stored a model."""
    for manifest in map(store.models.get, "mm", store.models.numbers("m")):
        store.files.remove(f"{manifest.data}/fitted")


@pytest.mark.parametrize("released", [False, True])
def test_an_export_without_the_split_is_measured_on_other_rows_alone(session, store, released):
    rows = ROWS.drop(columns="at")
    session.run("m", **edge_list(rows.assign(split=["train"] * 590 + ["val"] * 10)), **FIT)
    if released:
        forget_fitted_rows(store)
    floats = rows.assign(id=rows["id"].astype(float).astype(str))
    for version in (1, 2):
        export = {"nodes": floats, "edges": EDGES.astype(float).astype(str)}
        found = sizes(session.apply("m", **export, version=version, **UNGATED))
        assert found.get("val", 0) + found.get("test", 0) <= 10 < found["train"]


@pytest.mark.parametrize("released", [False, True])
def test_after_refit_only_labels_that_came_later_are_measured(session, store, released):
    session.run("m", **linked(ROWS[:540]), **FIT, refit=True)
    first = session.update("m", rows={"checks": ROWS[540:570].assign(label=None)})
    assert sizes(first) == {"train": 540}
    if released:
        forget_fitted_rows(store)
    second = session.update("m", rows={"checks": ROWS[540:]}, **UNGATED)
    assert sizes(second) == {"train": 540, "test": 60}
    assert second["model"]["metrics"]["test"]["left_out"] == {"fitted": 60}
    scores = predictions(store, "m", 3).loc[ROWS["id"][540:].astype(str), 1]
    wanted = roc_auc_score(ROWS["label"][540:] == "yes", scores)
    assert second["model"]["metrics"]["test"]["roc_auc"] == pytest.approx(wanted, abs=1e-6)


def test_removing_the_newest_rows_moves_no_fitted_row_into_a_later_split(session):
    assert sizes(session.run("m", **edge_list(ROWS), split_column="at", **FIT))["train"] == 360
    removed = session.update("m", remove_nodes=ROWS[420:][["id"]], **UNGATED)
    assert sizes(removed) == {"train": 360, "test": 60}


def test_the_horizon_keeps_its_gaps_through_updates(session):
    before = session.run("m", **linked(ROWS), **FIT, label_horizon="5d")["model"]["metrics"]
    unlabelled = ROWS[-3:].assign(id=[600, 601, 602], label=None)
    after = session.update("m", rows={"checks": unlabelled})["model"]["metrics"]
    for split in ("train", "val", "test"):
        assert after[split]["nodes"] == before[split]["nodes"]
        assert after[split]["score"] == pytest.approx(before[split]["score"])
    # Days 0 to 55 were fitted on, and their labels look ahead as far as day 60.
    removed = session.update("m", remove_rows={"checks": ROWS[390:][["id"]]}, **UNGATED)
    assert (sizes(removed).get("val"), sizes(removed)["test"]) == (None, 5 * 6)


@pytest.mark.parametrize("kind", [edge_list, linked])
def test_given_dates_move_on_when_a_model_is_trained_again(session, kind):
    def day(rows):
        return {"nodes": rows} if kind is edge_list else {"rows": {"checks": rows}}

    reading = {"val_from": "2024-02-10", "test_from": "2024-02-20"}
    reading |= {"split_column": "at"} if kind is edge_list else {}
    first = session.run("m", **kind(ROWS[:360]), **reading, **FIT)
    assert sizes(first) == {"train": 240, "val": 60, "test": 60}
    assert sizes(session.update("m", **day(ROWS[360:480]), **UNGATED))["test"] == 180
    for _ in range(2):
        again = session.train("m", like="m", **UNGATED)
        assert sizes(again) == {"train": 360, "val": 60, "test": 60}
        assert again["graph"]["report"]["split"] == sizes(again)
    later = session.update("m", **day(ROWS[480:540]), **UNGATED)
    assert sizes(later) == {"train": 360, "val": 60, "test": 120}
    session.ingest("m", **kind(ROWS), **reading)
    assert sizes(session.train("m", like="m", **UNGATED))["train"] == 480
    session.ingest("m", **kind(ROWS), **reading | {"val_from": "2024-02-05"})
    assert sizes(session.train("m", like="m", **UNGATED))["train"] == 210
