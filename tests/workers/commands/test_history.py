"""One history for each model: rollbacks, commands that overlap, and files that come twice."""

import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.main import main
from hopline.storage.models.history import ModelVersions
from hopline.storage.store import Store
from hopline.workers.models import stage
from tests import feeds
from tests.changes import predictions

TABLES = feeds.first_day(200)
NODES, EDGES = TABLES["nodes"], TABLES["edges"]
LINEAR = {"model": "sgc", "l2": 0.01, "hops": 1}


class EdgeList:
    def whole(self, nodes=NODES):
        return {"nodes": nodes, "edges": EDGES, "duplicates": "sum"}

    def rows(self, nodes=None, edges=None):
        return {"nodes": nodes, "edges": edges}

    def links(self, store):
        return store.model("m").graph().adjacency("in").degrees().sum() / 2


class Linked:
    def whole(self, nodes=NODES):
        links = {"source": "accounts", "target": "accounts"}
        tables = {"accounts": {"path": nodes}, "payments": {"path": EDGES, "links": links}}
        return {"predict": "accounts", "tables": tables}

    def rows(self, nodes=None, edges=None):
        given = {"accounts": nodes, "payments": edges}
        return {"rows": {name: rows for name, rows in given.items() if rows is not None}}

    def links(self, store):
        return store.model("m").manifest.input.edges / 2


@pytest.fixture(scope="module", params=[EdgeList(), Linked()], ids=["edges", "linked"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def trained(kind, tmp_path_factory):
    folder = tmp_path_factory.mktemp("history") / "store"
    hopline.open(folder, workers=1).run("m", **kind.whole(), **LINEAR)
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    return hopline.open(shutil.copytree(trained, tmp_path / "store"), workers=1)


@pytest.fixture
def other(shop, tmp_path):
    """A second user of the same store."""
    return hopline.open(tmp_path / "store", workers=1)


@pytest.fixture
def meanwhile(monkeypatch):
    """Does something once, just before the next call of a function."""

    def arrange(act, owner=Store, name="publish_model"):
        original = getattr(owner, name)

        def after_acting(*arguments, **options):
            monkeypatch.setattr(owner, name, original)
            act()
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, after_acting)

    return arrange


def accounts(day, count=1):
    first = 1000 * day
    return feeds.accounts(range(first, first + count), np.random.default_rng(day))


def payment(day):
    return pd.DataFrame({"source": [f"u{day}"], "target": [f"u{day + 50}"]})


def new_ids(store, name="m"):
    return {*predictions(store, name).index} - {*NODES["id"]}


def swapped():
    return NODES.assign(label=NODES["label"].map({"fraud": "fine", "fine": "fraud"}))


def test_retraining_after_a_rollback_takes_the_graph_that_is_live(shop, kind, store):
    shop.update("m", **kind.rows(swapped()))
    shop.live("m", 2)
    shop.live("m", 1)
    result = shop.train("m", like="m")
    assert (result["live"], result["model"]["graph_version"]) == (True, 1)
    assert (result["model"]["parent"], shop.diff("m", 1, 3)["flips"]) == (1, 0)
    assert shop.propagate("m")["graph"]["version"] == 1
    shop.ingest("m", **kind.whole(NODES.assign(age=NODES["age"] + 1)))
    assert shop.train("m", like="m")["model"]["graph_version"] == 3


def test_retraining_does_not_settle_a_day_that_is_held_back(shop, kind, store):
    assert shop.update("m", **kind.rows(accounts(1)), min_score=2)["held_back"]
    assert shop.train("m", like="m")["live"]
    with pytest.raises(hopline.InputError, match=r"--version 2 to build .* --version 3 to leave"):
        shop.update("m", **kind.rows(accounts(2)))
    shop.update("m", **kind.rows(accounts(2)), version=3)
    shop.update("m", **kind.rows(accounts(3)), min_score=2)
    shop.train("m", like="m", graph_version=store.models.get("m").graph_version)
    shop.update("m", **kind.rows(accounts(4)))
    assert new_ids(store) == {"u2000", "u3000", "u4000"}


def test_each_of_two_models_of_a_graph_is_retrained_on_its_own_rows(shop, kind, store):
    shop.train("m", name="twin", **LINEAR)
    shop.update("m", **kind.rows(accounts(1)))
    shop.update("twin", **kind.rows(accounts(2)))
    for name, rows in {"m": {"u1000"}, "twin": {"u2000"}}.items():
        result = shop.train("m", like=name)
        assert (result["model"]["name"], result["live"], new_ids(store, name)) == (name, True, rows)


def test_the_graph_of_a_cancelled_run_is_taken_only_by_its_number(shop, kind, meanwhile):
    def cancel():
        raise KeyboardInterrupt

    meanwhile(cancel, stage, "train")
    with pytest.raises(KeyboardInterrupt):
        shop.run("m", **kind.whole(swapped()), **LINEAR)
    result = shop.train("m", like="m")
    assert result["model"]["graph_version"] == 1
    assert "--graph-version 2" in result["warnings"][0]
    assert shop.train("m", like="m", graph_version=2)["model"]["graph_version"] == 2


def test_a_deleted_model_can_be_trained_again_on_the_graph_that_it_served(shop, kind):
    shop.update("m", **kind.rows(accounts(1)))
    shop.update("m", **kind.rows(accounts(2)), live=False)
    shop.delete("model", "m")
    assert shop.train("m", **LINEAR)["model"]["graph_version"] == 2


def test_a_train_that_updates_overtook_scores_their_rows(shop, other, kind, store, meanwhile):
    meanwhile(lambda: [other.update("m", **kind.rows(accounts(day))) for day in (1, 2)])
    result = shop.train("m", like="m", l2=0.02)
    assert (result["live_version"], new_ids(store)) == (4, {"u1000", "u2000"})
    assert (result["model"]["options"]["l2"], result["model"]["parent"]) == (0.02, 3)
    assert "weights_of" not in result["model"]["training"]
    alone = shop.train("m", name="alone", **LINEAR | {"l2": 0.02}, graph_version=1)
    shop.update("alone", **kind.rows(pd.concat([accounts(1), accounts(2)])))
    assert alone["live"]
    pd.testing.assert_frame_equal(predictions(store, "m"), predictions(store, "alone"), atol=1e-4)
    assert shop.update("m", **kind.rows(accounts(1)))["reused"]
    assert shop.verify()["damage"] == []


def test_an_export_that_an_update_overtook_does_not_replace_it(shop, other, kind, store, meanwhile):
    meanwhile(lambda: other.update("m", **kind.rows(accounts(1))))
    result = shop.apply("m", **kind.whole())
    assert (result["held_back"], result["live_version"], new_ids(store)) == (True, 2, {"u1000"})


@pytest.mark.parametrize("command", ["update", "train"])
def test_a_rollback_stands_against_a_command_that_was_running(
    shop, other, kind, meanwhile, command
):
    shop.update("m", **kind.rows(accounts(1)))
    meanwhile(lambda: other.live("m", 1))
    options = kind.rows(accounts(2)) if command == "update" else {"like": "m"}
    result = getattr(shop, command)("m", **options)
    assert (result["live"], result["live_version"], result["held_back"]) == (False, 1, True)
    assert "Version 1 was chosen with hopline live" in result["checks"][-1]["detail"]


def test_a_deleted_model_stays_deleted(shop, other, kind, store, meanwhile, tmp_path, capsys):
    accounts(1).to_csv(path := tmp_path / "day.csv", index=False)
    given = f"--nodes={path}" if isinstance(kind, EdgeList) else f"--rows=accounts={path}"
    meanwhile(lambda: other.delete("model", "m"))
    assert main(["update", "m", given, f"--store={tmp_path}/store"]) == 3
    assert "The model was deleted while this ran" in capsys.readouterr().out
    assert (store.models.names(), shop.verify()["damage"]) == ([], [])


@pytest.mark.parametrize("first", ["live", "gc"])
def test_of_gc_and_a_rollback_one_gives_way(shop, other, kind, store, meanwhile, first):
    for day in (1, 2):
        shop.update("m", **kind.rows(accounts(day)))
    if first == "live":
        meanwhile(lambda: other.live("m", 2), ModelVersions, "_take_step")
        shop.gc(keep=1)
    else:
        meanwhile(lambda: other.gc(keep=1), ModelVersions, "_take_step")
        with pytest.raises(hopline.InputError, match="no version 2"):
            shop.live("m", 2)
    assert new_ids(store) == ({"u1000"} if first == "live" else {"u1000", "u2000"})
    assert shop.verify()["damage"] == []


def test_the_newest_version_is_found_though_a_newer_is_being_deleted(
    shop, other, kind, store, meanwhile
):
    shop.update("m", **kind.rows(accounts(1)), live=False)
    meanwhile(lambda: other.delete("model", "m", version=2), ModelVersions, "_read")
    assert store.models.get("m").version == 1


def test_each_file_counts_once_unless_it_is_asked_for_again(shop, kind, store):
    def served():
        return kind.links(store) - before, predictions(store, "m")

    before = kind.links(store)
    monday, tuesday = NODES[:1].assign(spend=20.0), NODES[:1].assign(spend=90.0)
    shop.update("m", **kind.rows(monday, payment(1)))
    shop.update("m", **kind.rows(tuesday, payment(2)))
    _, expected = served()
    repeat = shop.update("m", **kind.rows(monday, payment(1)))
    assert (repeat["reused"], len(repeat["skipped"]), repeat["live_version"]) == (True, 2, 3)
    forgotten = shop.update("m", **kind.rows(monday, payment(3)))
    assert (forgotten["reused"], len(forgotten["skipped"]), served()[0]) == (False, 1, 3)
    assert np.allclose(served()[1].loc["u0"], expected.loc["u0"], atol=0.01)
    assert shop.update("m", **kind.rows(edges=EDGES))["reused"]
    assert shop.update("m", **kind.rows(edges=payment(1)), again=True)["skipped"] == []
    assert served()[0] == 4


def test_a_folder_that_grows_gives_only_its_new_files(shop, kind, store, tmp_path):
    (folder := tmp_path / "payments").mkdir()
    before = kind.links(store)
    for day in (1, 2):
        payment(day).to_csv(folder / f"{day}.csv", index=False)
        result = shop.update("m", **kind.rows(edges=str(folder)))
    assert (result["skipped"], kind.links(store) - before) == ([str(folder / "1.csv")], 2)


def test_a_copy_of_a_file_in_the_same_update_is_skipped(shop, kind, store, tmp_path):
    (folder := tmp_path / "payments").mkdir()
    before = kind.links(store)
    for name in ("1.csv", "copy of 1.csv"):
        payment(1).to_csv(folder / name, index=False)
    result = shop.update("m", **kind.rows(edges=str(folder)))
    assert (result["skipped"], kind.links(store) - before) == ([str(folder / "copy of 1.csv")], 1)


def test_a_day_that_was_rolled_back_can_be_given_again(shop, kind, store):
    shop.update("m", **kind.rows(accounts(1)))
    shop.live("m", 1)
    result = shop.update("m", **kind.rows(accounts(1)), version=1)
    assert (result["skipped"], result["live_version"], new_ids(store)) == ([], 3, {"u1000"})


def test_no_result_is_written_over_an_input_and_a_replaced_file_keeps_its_mode(
    session, kind, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    NODES.to_csv("nodes.csv", index=False)
    accounts(1).to_csv("day.csv", index=False)
    session.run("m", **kind.whole("nodes.csv"), **LINEAR, workers=1)
    session.update("m", **kind.rows("day.csv"), workers=1)
    (tmp_path / "link.csv").symlink_to("nodes.csv")
    monkeypatch.chdir(tmp_path / "store")
    for out in (tmp_path / name for name in ("nodes.csv", "day.csv", "link.csv")):
        before = out.read_bytes()
        for write in (session.predict, session.top, partial(session.propagate, wide=True)):
            with pytest.raises(hopline.InputError, match="was read from it"):
                write("m", out=out)
        assert out.read_bytes() == before
    (private := tmp_path / "private.csv").touch(0o600)
    assert session.predict("m", out=private)["out"]["rows"] == 201
    assert private.stat().st_mode & 0o777 == 0o600
