"""On random schemas: the features are those of SQL, and no later row reaches an earlier one."""

import numpy as np
import pandas as pd
import pytest

from hopline.specs.propagation import PropagationSpec
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.kinds.linked.features import evaluate, label_walks, selection
from hopline.workers.kinds.registry import kind_of
from hopline.workers.propagate import stage
from tests.linked import Sql, day, features_by_name, random_warehouse


@pytest.fixture(autouse=True)
def _few_features(monkeypatch):
    monkeypatch.setattr(selection, "default_limit", lambda rows, own: 600)


def seeds(quick, slow):
    later = (pytest.param(seed, marks=pytest.mark.slow) for seed in range(quick, quick + slow))
    return [*range(quick), *later]


def chances(predictions):
    return pd.Series(
        {one["node"]: one["probabilities"]["yes"] for one in predictions["predictions"]}
    )


@pytest.mark.parametrize("seed", seeds(1, 4))
def test_features_equal_sql(session, store, monkeypatch, seed):
    made, rng = random_warehouse(seed), np.random.default_rng(seed)
    as_of, step = day(120) if seed % 3 == 1 else None, 7 if seed % 5 == 2 else None
    if seed % 4 == 3:  # so that lists are cut into slices, and answers are remembered
        monkeypatch.setattr(evaluate, "WORK_BYTES", 4000)
        monkeypatch.setattr(evaluate, "REMEMBERED_FROM", 2)
    session.ingest("g", **made.options | {"as_of": as_of or "latest"}, scale="none")
    options = {"filter": "statistics", "window": ["30d", "100d"], "time_step": step and f"{step}d"}
    found, sql = features_by_name(session, store, **options), Sql(made, as_of, step)
    by_hops = found.columns.groupby(found.columns.str.count(r"(count|mean|sum|min|max)\("))
    assert sorted(by_hops) == [0, 1, 2]
    for names in by_hops.values():
        for name in rng.permutation(names)[:8]:
            expected = sql.feature(name)
            assert sorted(expected.index) == sorted(found.index)
            np.testing.assert_allclose(found[name], expected[found.index], 1e-5, 1e-5, err_msg=name)


@pytest.mark.parametrize("seed", seeds(1, 2))
def test_deleting_later_rows_changes_no_earlier_prediction(session, seed):
    made = random_warehouse(100 + seed, timed=True)
    moment = day(np.random.default_rng(seed).integers(30, 170))
    model = {"model": "trees"} if seed % 2 else {"l2": 0.1}
    session.run("g", **made.options, **model, label_horizon=0)
    earlier = made.until(moment)
    ids = earlier.frames["p"]["id"].tolist()
    before = chances(session.predict("g", ids))
    assert session.apply("g", **earlier.options)["model"]["nodes"] == len(ids)
    np.testing.assert_allclose(chances(session.predict("g", ids)), before, atol=1e-6)


@pytest.mark.parametrize("seed", seeds(1, 2))
def test_no_row_after_training_reaches_what_is_learnt(session, store, seed):
    made, cutoff = random_warehouse(200 + seed, timed=True), day(100)
    made.frames["p"]["split"] = np.where(made.frames["p"]["at"] <= cutoff, "train", "test")
    made.frames["p"].loc[0, ["at", "split"]] = cutoff, "train"
    for name in filter(made.is_timed, made.frames):
        made.frames[name].loc[made.times(name) > cutoff, ["x", "c"]] = 1e6, "later"
    session.ingest("g", **made.options)
    session.ingest("early", **made.until(cutoff).options)
    whole, early = (features_by_name(session, store, name) for name in ("g", "early"))
    pd.testing.assert_frame_equal(whole.loc[early.index], early, atol=1e-6)


@pytest.mark.parametrize("seed", seeds(2, 2))
def test_score_gives_what_apply_gives_once_the_rows_are_added(session, seed):
    made = random_warehouse(300 + seed, timed=seed % 2 == 0)
    made.frames["p"] = made.frames["p"].dropna(subset=["at"] if made.is_timed("p") else [])
    new = {name: frame.tail(3) for name, frame in made.frames.items()}
    old = {name: frame.drop(new[name].index) for name, frame in made.frames.items()}
    for name, frame in old.items():  # a stored row can't link to one that comes with a request
        for column, target in made.configs[name]["links"].items():
            frame[column] = frame[column].mask(
                frame[column].isin(new.get(target, {}).get("id", []))
            )
    options = {"filter": "statistics", "l2": 0.1, "label_features": seed % 2 == 1}
    options |= {"label_horizon": 0} if made.is_timed("p") else {}
    whole = {name: pd.concat([old[name], new[name]]) for name in old}
    session.run("g", **type(made)(old, made.configs).options, **options)
    nodes = new.pop("p")
    scored = chances(session.score("g", nodes.drop(columns="label"), tables=new))
    session.apply("g", **type(made)(whole, made.configs).options)
    np.testing.assert_allclose(scored, chances(session.predict("g", nodes["id"])), atol=1e-5)


@pytest.mark.parametrize("seed", seeds(1, 2))
def test_label_features_equal_sql_and_leave_out_a_rows_own_label(session, store, monkeypatch, seed):
    made = random_warehouse(400 + seed, timed=False)
    made.frames["p"]["split"] = np.resize(["train", "train", "val", "test"], 60)
    if seed % 2:
        monkeypatch.setattr(label_walks, "WORK_BYTES", 1000)
    options = {"label_features": True, "hops": 0, "l2": 0.1}
    key = session.run("g", **made.options | {"as_of": day(150)}, **options)["features"]["key"]
    names = [one["feature"] for one in session.explain("g", "p0", top=0)["features"]]
    graph, model, sql = store.graph("g"), store.model("g"), Sql(made, day(150))
    labels = TrainingLabels.load(store.files, model.manifest.data)
    columns = stage.feature_names(kind_of(graph.manifest), graph, PropagationSpec(hops=0), labels)
    found = pd.DataFrame(store.feature_sets.find(key).values().read_block(0), columns=columns)
    assert sorted(names) == sorted(columns)
    assert any(name.endswith("label=yes)") for name in names)
    for name in (name for name in columns if name.endswith("label=yes)")):
        expected = sql.label_mean(name).reindex(made.frames["p"]["id"])
        np.testing.assert_allclose(found[name], expected, atol=1e-6, err_msg=name)
