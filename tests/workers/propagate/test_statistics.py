"""Neighbour statistics against a pandas groupby, on random graphs and under every plan."""

import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hopline
from hopline.storage.arrays import panels
from hopline.workers.kinds.edge_list.ingest import adjacency
from hopline.workers.propagate.statistics import stage
from tests import oracle


def random_tables(rng, nodes, edges, numbers, weighted):
    frame = pd.DataFrame({"id": [f"n{node}" for node in range(nodes)]})
    for number in range(numbers):
        values = (rng.normal(size=nodes) + 1e4 * (number == 1)).astype(np.float32)
        frame[f"x{number}"] = np.where(rng.random(nodes) < 0.3 * (number % 3 != 1), np.nan, values)
    frame["kind"] = rng.choice(["a", "b", "c", None], nodes)
    frame.loc[0, frame.columns[1:]] = [1.5] * numbers + ["a"]
    ends = {"source": rng.integers(nodes, size=edges), "target": rng.random(edges) ** 3 * nodes}
    links = pd.DataFrame({end: frame["id"].to_numpy()[at.astype(int)] for end, at in ends.items()})
    if weighted:
        links["weight"] = rng.choice([0, 0.25, 1, 3.3], edges).astype(np.float32)
    return frame, links


def neighbour_pairs(links, directed, direction):
    """One row for each node and each of its neighbours."""
    ends = ["other", "node"] if direction == "in" else ["node", "other"]
    pairs = links.rename(columns=dict(zip(["source", "target"], ends, strict=True)))
    pairs = pairs.assign(weight=pairs.get("weight", 1)).astype({"weight": float})
    if not directed:
        pairs = pd.concat([pairs, pairs.rename(columns={"node": "other", "other": "node"})])
    return pairs.query("node != other").groupby(["node", "other"], as_index=False).max()


def by_pandas(frame, links, directed, direction, hops):
    own = frame.set_index("id")
    numbers = [name for name in own if name != "kind"] + ["log degree"]
    kinds = own.pop("kind")
    for kind in kinds.dropna().unique():
        own[f"kind={kind}"] = (kinds == kind).where(kinds.notna()).astype(float)
    for name, values in [*own.filter(regex="^x").items(), ("kind", kinds)]:
        if values.isna().any():
            own[f"{name} is missing"] = values.isna().astype(float)
    found = dict(own.items())
    for way in ["in", "out"] if direction == "both" else [direction]:
        side, suffix = (f" ({way})", f", {way}") if direction == "both" else ("", "")
        pairs = neighbour_pairs(links, directed, way)
        degrees = pairs.groupby("node")["weight"].agg(["size", "sum"]).reindex(own.index).fillna(0)
        found |= {f"degree{side}": degrees["size"], f"weighted degree{side}": degrees["sum"]}
        values = own.assign(**{"log degree": np.log1p(degrees["size"]).astype(np.float32)})
        for hop in range(1, hops + 1):
            theirs = values.loc[pairs["other"]].astype(float).set_index(pairs["node"])
            weights = theirs.notna().mul(pairs["weight"].to_numpy(), axis=0)
            means = (theirs * weights).groupby("node").sum() / weights.groupby("node").sum()
            statistics = {"mean": means.reindex(own.index)}
            if hop == 1:
                grouped = theirs[numbers].groupby("node")
                statistics |= {"deviation": grouped.std(ddof=0), "min": grouped.min()}
                statistics |= {"max": grouped.max(), "difference": (values - means)[numbers]}
            for function, table in statistics.items():
                found |= {f"{function}({name}, hop {hop}{suffix})": table[name] for name in table}
            values = statistics["mean"].astype(np.float32)
    return pd.DataFrame(found).reindex(own.index).astype(float)


def wide(session, folder, **options):
    session.propagate("g", out=f"{folder}/wide.parquet", wide=True, **options)
    return pq.read_table(f"{folder}/wide.parquet").to_pandas().set_index("id")


@pytest.mark.slow
@settings(max_examples=30)
@given(
    st.integers(0, 2**32),
    st.sampled_from([(40, 150), (3, 4), (60, 30), (12, 400)]),
    st.sampled_from([2, 0, 15, 16, 35]),
    st.booleans(),
    st.sampled_from([None, "in", "out", "both"]),
    st.sampled_from([2, 1, 0, 3]),
    st.fixed_dictionaries(
        {
            "threads": st.integers(1, 3),
            "slab_blocks": st.sampled_from([9, 1, 2]),
            "span_blocks": st.sampled_from([9, 1, 2]),
        }
    ),
)
def test_statistics_equal_a_groupby(seed, size, numbers, weighted, direction, hops, plan):
    assert_equal_to_a_groupby(seed, size, numbers, weighted, direction, hops, plan)


@pytest.mark.parametrize(("direction", "blocks"), [(None, 9), ("both", 1)])
def test_statistics_equal_a_groupby_in_one_slab_and_in_many(direction, blocks):
    plan = {"threads": 2, "slab_blocks": blocks, "span_blocks": 2}
    assert_equal_to_a_groupby(0, (40, 150), 3, direction is not None, direction, 2, plan)


def assert_equal_to_a_groupby(seed, size, numbers, weighted, direction, hops, plan):
    frame, links = random_tables(np.random.default_rng(seed), *size, numbers, weighted)
    plan_sweep, directed = stage.plan_sweep, direction is not None
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setattr(panels, "MAX_BLOCK_ROWS", size[0] // 3 + 1)
        patch.setattr(adjacency, "BLOCK_ENTRIES", 150)
        patch.setattr(stage, "plan_sweep", lambda *given: replace(plan_sweep(*given), **plan))
        session = hopline.open(f"{folder}/store")
        reading = {"directed": directed, "scale": "none", "column": {"kind": "category"}}
        session.ingest("g", edges=links, nodes=frame, **reading)
        options = {"filter": "statistics", "hops": hops, "direction": direction or "in"}
        actual = wide(session, folder, **options)
    expected = by_pandas(frame, links, directed, direction or "in", hops)
    assert sorted(actual) == sorted(expected)
    expected = expected.loc[actual.index, actual.columns]
    np.testing.assert_allclose(actual, expected, rtol=2e-7, atol=1e-9)


@pytest.mark.parametrize("scale", ["auto", "standard", "rows"])
def test_a_missing_value_is_left_out_under_every_scale(session, tmp_path, scale):
    nodes = pd.DataFrame({"id": [*"abcd"], "age": [30, 70, None, 41], "kind": [*"xy", None, "x"]})
    edges = pd.DataFrame({"source": [*"aad"], "target": [*"bcc"]})
    session.ingest("g", edges=edges, nodes=nodes, scale=scale)
    found = wide(session, tmp_path, filter="statistics", hops=1)
    for column in ("age", "kind=y"):
        assert np.isnan(found.loc["c", column])
        assert found.loc["a", f"mean({column}, hop 1)"] == found.loc["b", column]
        assert np.isnan(found.loc["d", f"mean({column}, hop 1)"])


@pytest.mark.parametrize("scale", ["auto", "none"])
def test_a_gap_in_a_column_that_was_complete_in_training_is_left_out(session, tmp_path, scale):
    nodes = pd.DataFrame({"id": [*"abcd"], "age": [30, -0.0, 50, 41], "label": [*"xyxy"]})
    edges = pd.DataFrame({"source": [*"aad"], "target": [*"bcc"]})
    options = {"filter": "statistics", "hops": 1}
    session.run("g", edges=edges, nodes=nodes.assign(split="train"), scale=scale, **options)
    session.apply("g", edges=edges, nodes=nodes.assign(age=[30, -0.0, None, 41]))
    found = wide(session, tmp_path, **options)
    assert found["age"].isna().tolist() == [False, False, True, False]
    assert found.loc["a", "mean(age, hop 1)"] == found.loc["b", "age"]


def test_options_that_do_not_apply_share_a_feature_set(session):
    session.ingest("g", **oracle.planted()[0])
    first = session.propagate("g", filter="statistics")["features"]
    second = session.propagate("g", filter="statistics", normalization="mean", self_loops="none")
    assert (second["features"]["key"], second["features"]["reused"]) == (first["key"], True)
    assert session.estimate("g", filter="statistics")["tasks"] > 0


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, ["smoothed(degree, hop 2)"]),
        ({"filter": "ppr", "hops": 3}, ["ppr(degree, hop 3)"]),
        ({"filter": "stack", "hops": 1}, ["degree", "smoothed(degree, hop 1)"]),
        ({"direction": "both"}, ["smoothed(degree, hop 2, in)", "smoothed(degree, hop 2, out)"]),
        ({"filter": "statistics", "hops": 0}, ["degree", "degree (2)", "weighted degree"]),
    ],
)
def test_every_filter_has_readable_names(session, tmp_path, options, names):
    nodes = pd.DataFrame({"id": [*"abc"], "degree": [3.0, 1.0, 2.5]})
    edges = pd.DataFrame({"source": [*"ab"], "target": [*"bc"]})
    session.ingest("g", edges=edges, nodes=nodes, directed=True)
    found = wide(session, tmp_path, **options)
    assert list(found) == names
    assert (found.to_numpy() == oracle.read_features(session.propagate("g", **options))[1]).all()


def test_what_reads_no_feature_set_refuses_statistics(session):
    tables, a, x = oracle.planted()
    session.ingest("g", **tables)
    for options in ({"filter": "statistics"}, {"label_features": True}):
        with pytest.raises(hopline.InputError, match="reads no feature set"):
            session.train("g", model="gcn", **options)
    with pytest.raises(hopline.InputError, match="types of the columns"):
        hopline.propagate(a, x, filter="statistics")
    with pytest.raises(hopline.InputError, match="--out"):
        session.propagate("g", wide=True)
