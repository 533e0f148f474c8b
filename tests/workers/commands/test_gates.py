import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.cli.main import main
from tests import feeds

TABLES = feeds.first_day()
BROKEN = feeds.broken(TABLES)
LEARNT = "run", "renamed"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gates") / "store"
    hopline.open(folder).run("m", **TABLES, l2=0.001, hops=1, filter="stack")
    return folder


@pytest.fixture
def shop(trained, tmp_path):
    """A session on a copy of the trained store."""
    return hopline.open(shutil.copytree(trained, tmp_path / "store"))


def failed(result):
    return [check["name"] for check in result["checks"] if not check["passed"]]


@pytest.mark.parametrize("command", ["apply", "run"])
@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_feed_is_named_and_held_back(shop, command, fault):
    tables, gate, words = BROKEN[fault]
    options = {"l2": 0.001, "hops": 1, "filter": "stack"} if command == "run" else {}
    result = getattr(shop, command)("m", **tables, **feeds.GATES, **options)
    assert re.search(words, " ".join(shop.diff("m")["warnings"]))
    assert gate in failed(result)
    assert ("broken" in failed(result)) == (gate == "max_drift" and (command, fault) != LEARNT)
    assert (result["held_back"], result["live"], result["live_version"]) == (True, False, 1)
    assert shop.predict("m", "u0")["version"] == 1
    assert shop.predict("m", "u0", version=2)["version"] == 2


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_broken_columns_are_named_under_any_scaling(session, scale):
    session.run("m", **TABLES, l2=0.001, scale=scale)
    for fault in ("cents", "empty", "renamed"):
        tables, _, words = BROKEN[fault]
        assert "broken" in failed(session.apply("m", **tables))
        [warning] = (text for text in session.diff("m")["warnings"] if "column" in text)
        assert re.search(words, warning)


def test_an_ordinary_day_passes_without_a_word_and_diff_counts_it(shop):
    day = feeds.ordinary_day(TABLES)
    result = shop.apply("m", nodes=day["nodes"][::-1], edges=day["edges"], **feeds.GATES)
    assert (result["warnings"], failed(result), result["live"]) == ([], [], True)
    assert len(result["checks"]) == 7

    diff = shop.diff("m")
    assert (diff["old"], diff["new"]) == (1, 2)
    assert diff["nodes"] == {"old": 600, "new": 606, "added": 12, "removed": 6}
    old, new = ({*map(frozenset, one["edges"].values)} for one in (TABLES, day))
    counts = {"old": len(old), "new": len(new), "added": len(new - old), "removed": len(old - new)}
    assert diff["edges"] == counts
    common = TABLES["nodes"]["id"][6:]
    before, after = (
        np.array([one["label"] for one in shop.predict("m", common, version=v)["predictions"]])
        for v in (1, 2)
    )
    assert diff["flips"] == pytest.approx((before != after).mean())


def test_drift_is_the_stability_index_over_the_old_deciles_or_categories(shop):
    nodes = TABLES["nodes"].copy()
    nodes["spend"] = nodes["spend"].clip(upper=60) * 1.2003
    nodes.loc[:59, "country"], nodes.loc[60:89, "country"] = "FI", None
    shop.apply("m", nodes=nodes, edges=TABLES["edges"])
    columns = {column["name"]: column for column in shop.diff("m")["columns"]}

    def index(old, new):
        shares = pd.concat([one.value_counts(normalize=True) for one in (old, new)], axis=1)
        p, q = shares.fillna(0).clip(lower=1e-4).values.T
        return ((q - p) * np.log(q / p)).sum()

    old = TABLES["nodes"]
    edges = [0, *old["spend"].quantile(np.arange(1, 10) / 10, "lower"), np.inf]
    spend = index(pd.cut(old["spend"], edges), pd.cut(nodes["spend"], edges))
    assert columns["spend"]["drift"] == pytest.approx(spend)
    country = columns["country"]
    assert country["drift"] == pytest.approx(index(old["country"], nodes["country"].fillna("")))
    assert (country["missing"], country["unseen"]) == pytest.approx((0.05, 0.1))
    assert (country["unseen_values"], columns["age"]["drift"]) == (["FI"], 0)


@pytest.mark.parametrize("task", ["regression", "multilabel"])
def test_flips_count_changed_label_sets_and_values_that_moved_far(session, task):
    nodes = TABLES["nodes"]
    tags = np.where(nodes["age"] > 50, "old|", "") + nodes["label"]
    tables = TABLES | {"nodes": nodes.assign(label=nodes["age"] if task == "regression" else tags)}
    session.run("m", **tables, task=task, l2=0.001, hops=0)
    session.apply("m", edges=tables["edges"], nodes=tables["nodes"].assign(age=nodes["age"] * 1.2))
    old, new = (session.predict("m", nodes["id"], version=v)["predictions"] for v in (1, 2))
    if task == "regression":
        before, after = (np.array([one["value"] for one in found]) for found in (old, new))
        flipped = np.abs(after - before) > before.std() / 2
    else:
        flipped = [{*a["labels"]} != {*b["labels"]} for a, b in zip(old, new, strict=True)]
    assert 0 < session.diff("m")["flips"] == pytest.approx(np.mean(flipped))


def test_diff_sets_the_newest_against_the_version_that_was_live_before_it(shop):
    with pytest.raises(hopline.InputError, match="no version before 1"):
        shop.diff("m")
    shop.apply("m", **TABLES)
    shop.live("m", 1)
    shop.apply("m", **TABLES, live=False)
    assert [shop.diff("m")[end] for end in ("old", "new")] == [1, 3]
    assert [shop.diff("m", 3, 2)[end] for end in ("old", "new", "flips")] == [3, 2, 0]


def test_a_first_version_that_fails_is_not_published_and_one_not_live_is_not_served(shop):
    result = shop.train("m", name="new", l2=1, min_score=0.999, max_flips=0)
    assert (failed(result), result["model"]["version"]) == (["min_score"], None)
    assert [model["name"] for model in shop.list()["models"]] == ["m"]
    result = shop.train("m", name="new", l2=1, live=False)
    assert (result["live"], result["live_version"], result["held_back"]) == (False, None, False)
    with pytest.raises(hopline.InputError, match="hopline live new 1"):
        shop.predict("new", "u1")
    assert shop.train("m", name="new", l2=1)["live_version"] == 2


def test_tables_without_labels_fail_the_least_score(shop):
    result = shop.apply(
        "m", edges=TABLES["edges"], nodes=TABLES["nodes"].drop(columns="label"), min_score=0
    )
    assert (failed(result), result["checks"][0]["value"]) == (["min_score"], None)


def test_the_command_line_exits_with_3_and_says_why(shop, tmp_path, capsys):
    options = ["--store", str(tmp_path / "store")]
    for name, table in BROKEN["cents"][0].items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    tables = [f"--{name}={tmp_path / name}.csv" for name in TABLES]
    assert main(["apply", "m", *tables, "--max-drift", "0.25", *options]) == 3
    printed = capsys.readouterr().out
    assert "Failed the check broken. spend looks to be in another unit" in printed
    assert "Failed --max-drift 0.25. The column 'spend'" in printed
    assert "Version 2 is held back, and version 1 is live" in printed
    assert main(["diff", "m", *options]) == 0
    assert "Warning: The column 'spend' has drifted" in capsys.readouterr().out
    assert main(["diff", "m", "1", "2", "--json", *options]) == 0
    assert json.loads(capsys.readouterr().out)["edges"]["added"] == 0


def test_a_graph_whose_model_is_held_back_is_skipped_until_that_is_served(shop):
    shop.apply("m", **BROKEN["cents"][0], **feeds.GATES)
    for result in (shop.train("m", name="other", l2=1), shop.propagate("m")):
        assert result["graph"]["version"] == 1
        assert re.search("Version 2 .* skipped.* held back", result["warnings"][0])
    assert shop.train("m", name="other", l2=1, graph_version=2)["model"]["graph_version"] == 2
    assert shop.estimate("m")["graph_version"] == 1
    shop.live("m", 2)
    result = shop.propagate("m")
    assert (result["graph"]["version"], result["warnings"]) == (2, [])


@pytest.mark.parametrize("from_release", [False, True])
def test_like_takes_the_live_versions_options_under_those_given(shop, tmp_path, from_release):
    if from_release:
        path = tmp_path / "store/models/m/1.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"requested": None, "format": 2}))
    shop.apply("m", **TABLES)
    model = shop.train("m", like="m", hops=2)["model"]
    assert (model["name"], model["version"], model["options"]["l2"]) == ("m", 3, 0.001)
    assert (model["propagation"]["filter"], model["propagation"]["hops"]) == ("stack", 2)


def test_one_days_rows_given_to_apply_name_update(shop):
    edges = pd.DataFrame({"source": ["new"], "target": ["u7"]})
    for nodes in (TABLES["nodes"][:1].assign(id="new"), None):
        with pytest.raises(hopline.InputError, match="hopline update m") as refusal:
            shop.apply("m", edges=edges, nodes=nodes)
        assert "--unknown-nodes" not in str(refusal.value)
    with pytest.raises(hopline.InputError, match="--unknown-nodes add"):
        shop.apply("m", edges=edges, nodes=TABLES["nodes"])
