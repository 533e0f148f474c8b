"""--precision half, against SciPy in float64."""

import json
import os
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse as sp
import zarr

import hopline
from hopline.errors import DamagedStoreError
from hopline.workers.propagate import smoothing
from hopline.workers.sparse.layout import Layout
from tests import oracle, training

FILTERS = ["power", "ppr", "average", "stack"]


def ingest(session, a, x):
    entries = a.tocoo()
    edges = pa.table({"source": entries.col, "target": entries.row})
    nodes = pa.table({"id": np.arange(len(x)), "x": oracle.vectors(x)})
    session.ingest("g", edges=edges, nodes=nodes, scale="none")


def stored(result):
    """As the manual says to read it without Hopline."""
    ids, values = oracle.read_features(result)
    assert values.dtype == np.float16
    return (values * zarr.open_array(result["features"]["scales_url"])[:])[
        np.argsort(list(map(int, ids)))
    ]


@pytest.mark.parametrize("hops", [1, 3, 16])
@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("normalization", ["symmetric", "mean"])
def test_hubs_and_columns_of_any_size_are_within_the_bound(hops, filter, normalization):
    a, x = oracle.with_a_hub(2000)
    actual = hopline.propagate(a, x, hops, normalization, filter=filter, precision="half")
    expected = oracle.smoothed(a, x, hops, filter, normalization=normalization)
    oracle.assert_half(actual, expected)


def test_a_hubs_sum_passes_the_range_of_float16():
    a, x = oracle.with_a_hub(100_000, columns=8)
    actual = hopline.Operator(a, "none", precision="half", workers=2) @ x
    oracle.assert_half(actual, oracle.smoothed(a, x, 1, normalization="none"))


@pytest.mark.parametrize("edges", ["many", "few"])
def test_float16_features_give_the_float32_result_rounded_once(edges):
    a, _ = oracle.with_a_hub(300)
    a = a if edges == "many" else sp.triu(a, 200, "csr")
    x = np.random.default_rng(0).normal(size=(300, 70)).astype(np.float16)
    actual = hopline.propagate(a, x, filter="stack")
    assert actual.dtype == np.float16
    expected = hopline.propagate(a, x.astype(np.float32), filter="stack")
    np.testing.assert_array_equal(actual, expected.astype(np.float16))


def test_what_float16_cannot_hold_is_gathered_in_single_precision():
    a, x = oracle.with_a_hub(200)
    heavy = sp.block_diag([a * 1e24, sp.csr_array((1, 1))], "csr")
    grown = np.vstack([x, x[:1]])
    actual = hopline.propagate(heavy, grown, precision="half")
    oracle.assert_exact(actual, oracle.smoothed(heavy, grown))
    x[7, 0], x[9, 1] = np.nan, np.inf
    narrow = x[:, :8]
    expected = hopline.Operator(a) @ narrow
    np.testing.assert_array_equal(hopline.Operator(a, precision="half") @ narrow, expected)


@pytest.mark.parametrize(
    ("options", "plan"),
    [
        ({}, {}),
        ({"hops": 0}, {}),
        ({"hops": 16, "normalization": "none"}, {}),
        ({"filter": "stack"}, {}),
        ({"filter": "ppr"}, {"layout": Layout(6, True), "threads": 2}),
        ({}, {"slab_blocks": 2}),
    ],
)
def test_a_stored_feature_set_is_within_the_bound(session, monkeypatch, options, plan):
    monkeypatch.setattr("hopline.storage.arrays.panels.MAX_BLOCK_ROWS", 70)
    plan_for = smoothing.plan_for
    monkeypatch.setattr(smoothing, "plan_for", lambda *given: replace(plan_for(*given), **plan))
    a, x = oracle.with_a_hub(300)
    ingest(session, a, x)
    values = stored(session.propagate("g", precision="half", **options))
    oracle.assert_half(values, oracle.smoothed(a, x, **options))
    ids, through_zarr = session.features("g", precision="half", **options)
    np.testing.assert_array_equal(through_zarr[:], values[list(map(int, ids.to_pylist()))])


def test_ordinary_columns_are_stored_as_they_are_in_half_the_bytes(session, tmp_path):
    session.ingest("g", **oracle.planted()[0])
    out = tmp_path / "out.parquet"
    half = session.propagate("g", precision="half", out=out)
    single = session.propagate("g")
    values = oracle.read_features(half)[1]
    oracle.assert_half(values, oracle.read_features(single)[1])
    np.testing.assert_array_equal(session.features("g", precision="half")[1][:], values)
    np.testing.assert_array_equal(pq.read_table(out)["features"].to_pylist(), values)
    sizes = [Path(one["features"]["url"], "c.0.0").stat().st_size - 4 for one in (half, single)]
    assert 2 * sizes[0] == sizes[1]


def test_single_precision_keeps_its_key_and_never_starts_from_a_half_hop(session):
    a, x = oracle.with_a_hub(300)
    ingest(session, a, x)
    session.propagate("g", hops=1, precision="half")
    result = session.propagate("g")
    ids, actual = oracle.read_features(result)
    oracle.assert_exact(actual, oracle.smoothed(a, x)[list(map(int, ids))])
    assert "precision" not in result["features"]["propagation"]
    assert session.propagate("g", precision="single")["features"]["reused"]


def test_lost_scales_are_damage_and_an_unfinished_run_writes_them_again(session):
    ingest(session, *oracle.with_a_hub(300))
    result = session.propagate("g", precision="half")
    whole, scales = stored(result), Path(result["features"]["scales_url"])
    assert session.verify()["ok"]
    (scales / "c.1").unlink()
    assert not session.verify()["ok"]
    with pytest.raises(DamagedStoreError):
        session.propagate("g", precision="half")
    (scales.parent / "manifest.json").unlink()
    np.testing.assert_array_equal(stored(session.propagate("g", precision="half")), whole)


@pytest.mark.parametrize("options", [{}, {"model": "ssgc"}, {"label_features": True}])
def test_a_model_answers_as_in_single_precision(tmp_path, options):
    tables, found = oracle.planted()[0], []
    for precision in ("single", "half"):
        session = hopline.open(tmp_path / precision, workers=1)
        result = session.run("g", **tables, l2=0.01, precision=precision, **options)
        found.append(training.probabilities(session))
    assert result["model"]["propagation"]["precision"] == "half"
    np.testing.assert_allclose(*found, atol=5e-3)


def test_score_apply_and_update_agree_with_the_stored_predictions(session):
    tables = oracle.planted()[0]
    session.run("g", **tables, precision="half")
    before = training.probabilities(session)
    known = session.score("g", known=[{"id": node} for node in range(300)])["predictions"]
    scored = [[one["probabilities"][f"c{label}"] for label in range(3)] for one in known]
    np.testing.assert_allclose(scored, before, atol=1e-2)
    session.apply("g", **tables)
    np.testing.assert_allclose(training.probabilities(session), before, atol=1e-2)
    result = session.update("g", edges=tables["edges"].slice(0, 1))
    np.testing.assert_allclose(training.probabilities(session), before, atol=1e-2)
    assert result["model"]["propagation"]["precision"] == "half"
    assert session.train("g", like="g")["model"]["propagation"]["precision"] == "half"
    assert (
        "precision" not in session.train("g", like="g", precision="single")["model"]["propagation"]
    )


def test_trees_and_statistics_stay_in_single_precision_and_say_so(session):
    session.ingest("g", **oracle.planted()[0])
    for result in (
        session.propagate("g", filter="statistics", precision="half"),
        session.train("g", model="trees", filter="power", epochs=2, precision="half"),
    ):
        assert oracle.read_features(result)[1].dtype == np.float32
        assert "are in single precision" in json.dumps(result["warnings"])


def test_auto_keeps_the_half_features_that_it_tried(session):
    result = session.run("g", **oracle.planted()[0], model="auto", precision="half", time_budget=1)
    assert result["model"]["metrics"]["val"]["accuracy"] > 0.7
    assert session.verify()["ok"]


_ON_ANOTHER_CPU = """
import numpy as np
import hopline
from hopline._halves import ONE_FOR_EACH, narrow_rows, widen_rows
from tests import oracle

every = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(-1, 32)
wide, ones = np.empty(every.shape, np.float32), np.ones(32, np.float32)
widen_rows(wide, 0, every.view(np.uint16), ones)
assert np.array_equal(wide, every, equal_nan=True)
for values in (wide * np.float32(factor) for factor in (1, 0.75, 0.4999, 1.0003, 1e6)):
    narrow = np.empty_like(every)
    narrow_rows(narrow.view(np.uint16), values, ONE_FOR_EACH, ones)
    normal = ~(np.abs(values) < 2**-14)
    assert np.array_equal(narrow[normal], values.astype(np.float16)[normal], equal_nan=True)
    assert np.abs(narrow - values)[~normal].max() < 2**-24
a, x = oracle.with_a_hub(500, columns=32)
oracle.assert_half(hopline.propagate(a, x, precision="half"), oracle.smoothed(a, x))
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names x86 CPUs")
@pytest.mark.parametrize(("cpu", "features"), [("haswell", "+avx2,+f16c,+fma"), ("x86-64", "")])
def test_conversions_are_right_with_and_without_f16c(tmp_path, cpu, features):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    environment = os.environ | target | {"NUMBA_CACHE_DIR": str(tmp_path)}
    command, root = [sys.executable, "-c", _ON_ANOTHER_CPU], Path(__file__).parents[3]
    subprocess.run(command, env=environment, cwd=root, check=True)
