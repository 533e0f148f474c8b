import numpy as np
import pyarrow as pa
import pytest

import hopline
from tests.oracle import planted


def chances(session, version):
    answer = session.predict("m", range(90), version=version)
    return np.array([[*one["probabilities"].values()] for one in answer["predictions"]])


@pytest.fixture
def tables(session):
    """With options that a newer graph must be read by too."""
    given = planted(90)[0]
    nodes = given["nodes"].rename_columns(["user", "kind", "split", "x"])
    given["nodes"] = nodes.append_column("spend", pa.array(np.arange(90.0) % 3 + np.arange(90) % 7))
    session.ingest("g", **given, id_column="user", label_column="kind", directed=True)
    session.train("g", name="m", l2=0.01, direction="both")
    return given


def test_the_same_tables_give_the_same_predictions_and_metrics_as_a_new_version(
    session, store, tables
):
    result = session.apply("m", **tables)
    graph, model = result["graph"], result["model"]
    assert (graph["name"], graph["version"], graph["directed"]) == ("g", 2, True)
    assert (model["name"], model["version"], model["graph_version"]) == ("m", 2, 2)
    assert store.live_version("m") == 2
    np.testing.assert_allclose(chances(session, 2), chances(session, 1), atol=1e-5)
    before = store.model("m", 1).manifest.metrics["test"].figures["accuracy"]
    assert model["metrics"]["test"]["accuracy"] == before


def test_a_linear_head_makes_no_feature_set_and_leaves_no_scratch(session, store, tables):
    assert session.apply("m", nodes=tables["nodes"], edges=tables["edges"][1:])["features"] is None
    assert len(store.feature_sets.published()) == 1
    assert not [*store.files.walk("scratch")]


def test_numbers_are_scaled_as_in_training_and_labels_are_optional(session, tables):
    nodes = tables["nodes"].select(["spend", "x", "user"])
    rich = nodes.set_column(2, "user", pa.array(range(90, 180)))
    rich = rich.set_column(0, "spend", pa.array(np.full(90, 1e6)))
    result = session.apply("m", nodes=pa.concat_tables([rich, nodes]), edges=tables["edges"])
    assert (result["model"]["nodes"], result["model"]["metrics"]) == (180, {})
    np.testing.assert_allclose(chances(session, 2), chances(session, 1), atol=1e-5)


def test_it_starts_from_the_live_version_or_the_one_named_and_can_be_held_back(
    session, store, tables
):
    session.train("g", name="m", l2=1, hops=1, live=False)
    hops = [
        session.apply("m", **tables, **chosen, live=False)["model"]["propagation"]["hops"]
        for chosen in ({}, {"version": 2})
    ]
    assert (hops, store.live_version("m")) == ([2, 1], 1)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"scale": "rows"}, "--scale can't differ"),
        ({"directed": False}, "--directed can't differ"),
        ({"group_column": "split"}, "has no groups"),
        ({"nodes": pa.table({"user": range(90), "spend": range(90)})}, "lacks columns.*'x'"),
        ({"nodes": None, "edges": None, "documents": "texts.csv"}, "--edges and --nodes"),
        ({"version": 7}, "no version 7"),
        ({"memory": "200MiB"}, "too small"),
    ],
)
def test_what_is_refused_stores_nothing(session, store, tables, options, named):
    with pytest.raises(hopline.InputError, match=named):
        session.apply("m", **tables | options)
    assert (store.graphs.numbers("g"), store.models.numbers("m")) == ([1], [1])
