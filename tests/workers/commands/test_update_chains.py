"""Random chains of updates, each against `apply` on the merged tables."""

import shutil
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import hopline
from hopline.specs.propagation import Normalization, SelfLoops
from hopline.storage.arrays import panels
from hopline.storage.store import Store
from hopline.workers.kinds.edge_list.ingest import adjacency
from hopline.workers.kinds.edge_list.update import compaction, patching
from hopline.workers.models.predictions import base as stored
from tests.changes import Ledger, predictions

COUNTS = ("new_nodes", "new_edges", "changed", "gone_nodes", "gone_edges")
DAYS = st.lists(
    st.fixed_dictionaries(dict.fromkeys(COUNTS, st.sampled_from([0, 1, 4]))).filter(
        lambda counts: any(counts.values())
    ),
    min_size=2,
    max_size=4,
)
GRAPHS = st.fixed_dictionaries(
    {
        "directed": st.booleans(),
        "weighted": st.booleans(),
        "duplicates": st.sampled_from(["max", "sum"]),
    }
)
BUSY_DAY = dict.fromkeys(COUNTS, 4)
WAYS = st.fixed_dictionaries({"compacts": st.booleans(), "scores_all": st.booleans()})
FILTERS = ["power", "ppr", "average", "stack", "statistics"]


def check_chain(seed, graph, days, options, compacts=False, scores_all=False):
    """Gives the results of the updates."""
    ledger, results = Ledger(np.random.default_rng(seed), **graph), []
    reading = {key: value for key, value in graph.items() if key != "weighted"}
    with TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        # The files of so small a patch outweigh its base, so it would always be compacted.
        patch.setattr(patching, "PATCH_SHARE", patching.PATCH_SHARE if compacts else 100)
        # Any change to so small a graph reaches a large share of it.
        patch.setattr(stored, "PATCH_SHARE", stored.PATCH_SHARE if compacts else 100)
        patch.setattr(patching, "MOST_NODES", -1 if scores_all else 1)
        patch.setattr(patching, "MOST_EDGES", 1000)
        for module in (adjacency, compaction):
            patch.setattr(module, "BLOCK_ENTRIES", 64)
        patch.setattr(panels, "MAX_BLOCK_ROWS", 50)
        daily = hopline.open(f"{folder}/daily", workers=1)
        daily.run("m", **ledger.start(120, 110), **reading, **options)
        whole = hopline.open(shutil.copytree(f"{folder}/daily", f"{folder}/whole"), workers=1)
        for counts in days:
            results.append(updated := daily.update("m", **ledger.draw(**counts), gates=False))
            applied = whole.apply("m", **ledger.tables(), gates=False)
            found, wanted = (predictions(Store(f"{folder}/{x}"), "m") for x in ("daily", "whole"))
            pd.testing.assert_frame_equal(found, wanted, atol=1e-4, rtol=0)
            for field in ("nodes", "edges"):
                assert updated["graph"][field] == applied["graph"][field]
            for field in ("degrees", "self_loops", "class_counts", "filled_values"):
                assert updated["graph"]["report"][field] == applied["graph"]["report"][field]
            applied["model"]["metrics"].pop("baselines", None)
            for split, metrics in applied["model"]["metrics"].items():
                assert updated["model"]["metrics"][split]["score"] == pytest.approx(
                    metrics["score"], abs=1e-4
                )
            ours, theirs = daily.diff("m"), whole.diff("m")
            assert (ours["nodes"], ours["edges"]) == (theirs["nodes"], theirs["edges"])
            assert ours["flips"] == pytest.approx(theirs["flips"], abs=0.02)
        assert daily.verify()["damage"] == []
    return results


@st.composite
def chains(draw):
    graph = draw(GRAPHS)
    options = {
        "hops": draw(st.integers(0, 3)),
        "direction": draw(st.sampled_from(["in", "out", "both"] if graph["directed"] else ["in"])),
        "l2": 0.001,
        "label_features": draw(st.booleans()),
    }
    smoothing = {
        "normalization": draw(st.sampled_from(get_args(Normalization))),
        "self_loops": draw(st.sampled_from(get_args(SelfLoops))),
    }
    return draw(st.integers(0, 1000)), graph, draw(DAYS), options, smoothing, draw(WAYS)


def check_filter(name, chain):
    seed, graph, days, options, smoothing, way = chain
    own = {"filter": name} | ({} if name == "statistics" else smoothing)
    for result in check_chain(seed, graph, days, options | own, **way):
        assert way["scores_all"] or result["features"] is None


@pytest.mark.parametrize("name", FILTERS)
@settings(max_examples=4, phases=[Phase.generate])
@given(chain=chains())
@pytest.mark.slow
def test_a_chain_of_updates_equals_apply_on_the_merged_tables(name, chain):
    check_filter(name, chain)


@pytest.mark.parametrize(
    "way",
    [
        {},
        *(pytest.param({way: True}, marks=pytest.mark.slow) for way in ("scores_all", "compacts")),
    ],
    ids=str,
)
def test_a_chain_that_loses_whole_blocks_and_grows_again_equals_apply(way):
    graph = {"directed": True, "weighted": True, "duplicates": "sum"}
    days = [BUSY_DAY, {"gone_nodes": 60}, BUSY_DAY | {"new_nodes": 90, "new_edges": 200}]
    check_chain(0, graph, days, {"direction": "both", "l2": 0.001}, **way)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"model": "trees", "epochs": 10, "inductive": True},
        {"model": "auto"},
        {"model": "gcn", "epochs": 3},
        {"model": "sign", "epochs": 3},
        {"correct_and_smooth": True, "l2": 0.001},
        {"task": "multilabel", "l2": 0.001, "scale": "standard"},
        {"task": "regression", "label_column": "age", "ignore_column": "label", "l2": 0.001},
        {"threshold": "f1", "positive": "b", "refit": True, "label_features": True, "l2": 0.001},
    ],
    ids=lambda options: " ".join(map(str, options.values())),
)
def test_every_kind_of_model_is_updated_as_it_is_applied(options):
    check_chain(1, {}, [BUSY_DAY, BUSY_DAY], options)
