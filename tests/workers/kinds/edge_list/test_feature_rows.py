"""`score` equals `apply` where the features aren't linear in X, or the model is made of trees."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

NEW = 12

slow = partial(pytest.param, marks=pytest.mark.slow)


def tables(directed, grouped):
    rng = np.random.default_rng(3)
    count, size = 400, 1500
    nodes = pd.DataFrame({"id": [f"n{node}" for node in range(count)]})
    for number in range(17):
        nodes[f"x{number}"] = np.where(
            rng.random(count) < 0.2 * number % 2, np.nan, rng.normal(size=count)
        )
    nodes["x0"] = rng.normal(size=count)
    nodes["kind"] = rng.choice(["a", "b", "c", None], count)
    owners = np.arange(count) // 2 if grouped else np.arange(count)
    classes = rng.integers(2, size=count)[owners]
    nodes["label"], nodes["x1"] = classes, classes + rng.normal(size=count) * 2
    if grouped:
        nodes["owner"] = owners
    sources = rng.integers(count, size=size)
    alike = [rng.choice(np.flatnonzero(classes == classes[source])) for source in sources]
    targets = np.where(rng.random(size) < 0.6, alike, rng.integers(count, size=size))
    ids = nodes["id"].to_numpy()
    edges = pd.DataFrame({"source": ids[sources], "target": ids[targets]})
    if directed:
        edges["weight"] = rng.choice([0.5, 1, 2.25], size)
    return nodes, edges


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def probabilities(answer):
    return [one["probabilities"]["1"] for one in answer["predictions"]]


@pytest.mark.parametrize(
    "options",
    [
        {"model": "trees"},
        slow({"model": "trees", "label_features": True, "hops": 1, "inductive": True}),
        {"model": "trees", "label_features": True, "directed": True, "direction": "both"},
        {"model": "trees", "label_features": True, "group_column": "owner", "duplicates": "sum"},
        slow({"model": "trees", "filter": "stack"}),
        slow({"model": "sgc", "filter": "statistics", "hops": 3, "l2": 0.01}),
        slow({"model": "sgc", "label_features": True, "l2": 0.01}),
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_score_equals_apply(session, options):
    grouped = "group_column" in options
    nodes, edges = tables(options.get("directed"), grouped)
    old, new = nodes[:-NEW], nodes[-NEW:].assign(label=None)
    new.loc[new.index[0], "x0"] = np.nan  # a column that was complete in training
    among_old = edges["source"].isin(old["id"]) & edges["target"].isin(old["id"])
    # Some of the request's edges join stored nodes, and some of those are stored already.
    stored, sent = edges[among_old][40:], pd.concat([edges[~among_old], edges[among_old][:80]])
    session.run("m", edges=stored, nodes=old, epochs=25, **options)
    scored = session.score("m", nodes=records(new.drop(columns="label")), edges=records(sent))

    # The labels come from the model, and not from the newer tables.
    grown = pd.concat([old, new]).drop(columns="label")
    session.apply("m", edges=pd.concat([stored, sent]), nodes=grown)
    asked = [one["node"] for one in scored["predictions"]]
    applied = probabilities(session.predict("m", asked))
    assert len(asked) == (NEW // 2 if grouped else NEW) and np.std(applied) > 0.01
    np.testing.assert_allclose(probabilities(scored), applied, atol=2e-6)

    found = session.explain("m", asked[0], top=0, label="1")
    other = session.explain("m", asked[0], top=0, label="0")
    assert [one["node"] for one in found["nodes"]] == [asked[0]]
    assert 1 / (1 + np.exp(other["logit"] - found["logit"])) == pytest.approx(applied[0], abs=1e-5)
    names = {one["feature"] for one in found["features"]}
    assert any(name.startswith("mean(label=1") for name in names) == ("label_features" in options)


def test_a_training_node_that_comes_back_brings_its_label(session):
    nodes, edges = tables(directed=True, grouped=False)
    options = {"model": "sgc", "label_features": True, "l2": 0.01}
    session.run("m", edges=edges, nodes=nodes, **options)
    asked = nodes["id"][-40:].tolist()
    before = probabilities(session.predict("m", asked))
    theirs = edges["source"].isin(asked) | edges["target"].isin(asked)
    session.apply("m", edges=edges[~theirs], nodes=nodes[:-40])
    back = records(nodes[-40:].drop(columns="label"))
    scored = session.score("m", nodes=back, edges=records(edges[theirs]))
    np.testing.assert_allclose(probabilities(scored), before, atol=2e-6)
