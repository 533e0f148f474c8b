import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.main import main
from hopline.workers.commands import update
from tests import feeds
from tests.changes import predictions

TABLES = feeds.first_day(4000)
OPTIONS = {"l2": 0.001, "hops": 1, "filter": "stack", "duplicates": "sum"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("update") / "store"
    hopline.open(folder).run("m", **TABLES, **OPTIONS)
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    """A session on a copy of the trained store."""
    return hopline.open(shutil.copytree(trained, tmp_path / "store"), workers=1)


def day(number, count=1):
    """New accounts, each with one payment."""
    first = 10_000 + 1000 * number
    nodes = feeds.accounts(range(first, first + count), np.random.default_rng(number))
    return {"nodes": nodes, "edges": pd.DataFrame({"source": nodes["id"], "target": f"u{number}"})}


def edge(source, target):
    return pd.DataFrame({"source": [source], "target": [target]})


def size(store):
    return sum(file.size for file in store.files.walk(""))


def test_a_small_change_is_stored_and_scored_alone_and_a_repeat_adds_nothing(shop, store):
    before = size(store)
    result = shop.update("m", **day(1))
    assert result["changes"]["nodes"] == {"added": 1, "replaced": 0, "removed": 0}
    assert (result["changes"]["recomputed"] < 30, result["reused"]) == (True, False)
    assert size(store) < 1.1 * before
    again = shop.update("m", **day(1))
    assert (again["reused"], again["model"]["version"], store.models.numbers("m")) == (
        True,
        2,
        [1, 2],
    )


def test_an_updated_version_serves_every_other_command(shop, tmp_path):
    shop.update("m", **day(1), remove_nodes=pd.DataFrame({"id": ["u5"]}))
    [stored] = shop.predict("m", "u11000")["predictions"]
    [scored] = shop.score("m", known=[{"id": "u11000"}])["predictions"]
    assert scored["probability"] == pytest.approx(stored["probability"], abs=1e-6)
    assert "u1" in [one["node"] for one in shop.explain("m", "u11000")["nodes"]]
    assert len(shop.top("m", count=3)["predictions"]) == 3
    shop.predict("m", out=tmp_path / "all.parquet")
    shop.propagate("m", out=tmp_path / "features.parquet")
    for name in ("all", "features"):
        ids = {*pd.read_parquet(tmp_path / f"{name}.parquet")["id"]}
        assert ids == {*TABLES["nodes"]["id"], "u11000"} - {"u5"}
    assert shop.train("m", like="m", inductive=True)["model"]["graph_version"] == 2
    assert shop.update("m", **day(2))["model"]["nodes"] == 4001
    assert shop.verify()["damage"] == []


def test_a_long_chain_is_compacted_and_gc_frees_what_it_lay_on(shop, store):
    first = store.model("m").manifest
    for number in range(1, 9):
        shop.update("m", **day(number, 150))
        if number == 1:
            shop.gc(keep=1)
            assert any(store.files.walk(first.input.data))
    before = predictions(store, "m")
    shop.gc(keep=1)
    assert not any(store.files.walk(first.input.data)) and not any(store.files.walk(first.data))
    assert len(store.files.children("data")) <= 4
    pd.testing.assert_frame_equal(predictions(store, "m"), before)
    assert shop.verify()["damage"] == []


@pytest.mark.parametrize("second", [1, 2])
def test_two_updates_at_once_lose_no_rows_and_add_none_twice(shop, store, monkeypatch, second):
    both, judge, waited = threading.Barrier(2), update.judge, set()

    def judge_together(*arguments, **options):
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            both.wait(120)
        return judge(*arguments, **options)

    monkeypatch.setattr(update, "judge", judge_together)
    with ThreadPoolExecutor(2) as pool:
        results = [*pool.map(lambda number: shop.update("m", **day(number)), [1, second])]
    assert sum(result["reused"] for result in results) == (second == 1)
    assert store.model("m").manifest.nodes == 4000 + second
    assert store.graph("m").manifest.nodes == 4000 + second
    assert shop.verify()["damage"] == []


def test_an_update_that_is_held_back_is_never_passed_over_in_silence(shop):
    assert shop.update("m", **day(1), min_score=1)["held_back"]
    with pytest.raises(
        hopline.InputError, match=r"Give --version 2 to build.*--version 1 to leave"
    ):
        shop.update("m", **day(2))
    assert shop.propagate("m")["graph"]["version"] == 1
    assert shop.update("m", **day(2), version=2)["model"]["nodes"] == 4002


@pytest.mark.parametrize(
    ("old", "new"), [(["0", "1"], ["0.0", "1.0"]), ([False, True], ["0", "1"])]
)
def test_a_class_in_another_spelling_is_still_one_class_for_retraining(session, old, new):
    def labelled(nodes, names):
        return nodes.assign(label=np.array(names)[(nodes["label"] == "fraud").astype(int)])

    tables, changes = feeds.first_day(), day(1, 30)
    first = session.run("m", **tables | {"nodes": labelled(tables["nodes"], old)}, **OPTIONS)
    updated = session.update("m", **changes | {"nodes": labelled(changes["nodes"], new)})
    assert updated["warnings"] == []
    counts = session.train("m", like="m")["graph"]["report"]["class_counts"]
    assert {*counts} == {*first["graph"]["report"]["class_counts"]}
    assert sum(counts.values()) == 630


def test_a_new_class_is_named_on_the_day_that_it_comes(shop):
    def misspelt(number):
        changes = day(number)
        return changes | {"nodes": changes["nodes"].assign(label="fruad")}

    [warning] = shop.update("m", **misspelt(1))["warnings"]
    assert warning.startswith("The labels have classes that version 1 doesn't: 'fruad'.")
    assert shop.update("m", **misspelt(2))["warnings"] == []


def broken_days():
    nodes, edges = TABLES["nodes"], TABLES["edges"]
    for name, (tables, _, _) in [*feeds.broken(day(1, 40)).items()][:3]:
        yield pytest.param(tables, "broken", "40 new rows", id=f"{name}, in new rows")
    for name, (tables, gate, words) in [*feeds.broken(TABLES).items()][:3]:
        yield pytest.param({"nodes": tables["nodes"]}, gate, words, id=name)
    yield pytest.param({"remove_edges": edges[::2]}, "max_shrink", "50% of the edges", id="edges")
    yield pytest.param({"remove_nodes": nodes[::2]}, "max_shrink", "50% of the nodes", id="nodes")


@pytest.mark.parametrize(("changes", "gate", "words"), [*broken_days()])
def test_a_broken_feed_is_named_and_held_back(shop, changes, gate, words):
    result = shop.update("m", **changes, **feeds.GATES)
    said = [*shop.diff("m")["warnings"], *(check["detail"] for check in result["checks"])]
    assert re.search(words, " ".join(said))
    assert gate in [check["name"] for check in result["checks"] if not check["passed"]]
    assert (result["held_back"], shop.predict("m", "u1")["version"]) == (True, 1)


def test_an_ordinary_day_from_a_config_passes_without_a_word(shop, tmp_path, capsys):
    tables = day(1, 80) | {"remove_nodes": TABLES["nodes"][-40:][["id"]]}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "quiet.csv").write_text("source,target\n")
    lines = [f'{name} = "{name}.csv"' for name in tables] + ['remove_edges = "quiet.csv"']
    lines += [f"{gate} = {limit}" for gate, limit in feeds.GATES.items()]
    (tmp_path / "day.toml").write_text("\n".join([*lines, '[graph]\nedges = "first-day.csv"']))
    command = ["update", "m", f"--config={tmp_path}/day.toml", f"--store={tmp_path}/store"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    assert "nodes: 80 added, 0 replaced, 40 removed" in printed and "Warning" not in printed
    assert main(command) == 0
    assert "already has these changes" in capsys.readouterr().out


def test_mistakes_are_named_and_leave_the_store_as_it_was(shop, store):
    before = sorted(store.files.walk("data"))
    for changes, words in [
        ({}, "Name the day's files"),
        ({"edges": edge("u1", "nobody")}, "neither the graph nor the day's nodes.*'nobody'"),
        (
            {"edges": edge("u1", "u2"), "remove_nodes": TABLES["nodes"][2:3]},
            "removes the node 'u2'",
        ),
        ({"edges": edge("u1", "u2").assign(weight=2)}, "trained without weights"),
        ({"nodes": day(1)["nodes"].drop(columns="age")}, "'age'"),
        ({"remove_nodes": TABLES["nodes"]}, "remove every node"),
        ({"rows": {"nodes": day(1)["nodes"]}}, "go with linked tables"),
        ({"edges": edge("u1", "u2"), "memory": "100MB"}, "budget"),
    ]:
        with pytest.raises(hopline.InputError, match=words):
            shop.update("m", **changes)
    assert sorted(store.files.walk("data")) == before
    assert shop.update("m", remove_edges=edge("u1", "nobody"))["warnings"] == [
        "The day's files change nothing. Check that the feed is running.",
        "1 of the edges to remove are not in the graph.",
    ]


@pytest.mark.parametrize("options", [{"split_column": "joined"}, {"group_column": "joined"}])
def test_splits_by_date_and_groups_are_those_of_the_merged_tables(session, options):
    tables = feeds.first_day(200)
    nodes = tables["nodes"].assign(joined=pd.date_range("2024-01-01", periods=100).repeat(2))
    nodes["label"] = nodes.groupby("joined")["label"].transform("first")
    edges = feeds.among(tables["edges"], nodes[:160])
    session.run("m", nodes=nodes[:160], edges=edges, l2=0.001, **options)
    later = tables["edges"].drop(edges.index)
    updated = session.update("m", nodes=nodes[150:], edges=later, remove_nodes=nodes[:1][:0])
    applied = session.apply("m", nodes=nodes, edges=tables["edges"], version=1)
    assert updated["graph"]["report"]["split"] == applied["graph"]["report"]["split"]
    assert (
        updated["model"]["metrics"]["val"]["score"] == applied["model"]["metrics"]["val"]["score"]
    )
    assert session.diff("m", 2, 3)["flips"] == 0
