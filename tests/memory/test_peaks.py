"""Every command finishes on the minimum memory that it asks for, and keeps to it."""

import json
import re

import pytest

from tests.memory import shapes
from tests.memory.peaks import assert_finishes_within, assert_minimum_memory_holds, watch

pytestmark = pytest.mark.slow

RUNS = [
    ("ingest", shapes.long_ids_of_edges_alone, ""),
    ("run", shapes.long_ids, "--inductive"),
    ("run", shapes.long_ids_to_add, ""),
    ("ingest", shapes.derived_long_ids, ""),
    ("run", shapes.wide_rows, "--l2 0.01"),
    ("ingest", shapes.many_long_columns, ""),
    ("run", shapes.long_vectors, "--l2 0.01"),
    ("run", shapes.long_text, ""),
    ("run", shapes.long_documents, ""),
    ("run", shapes.many_classes, "--l2 0.01 --epochs 3 --correct-and-smooth"),
    ("ingest", shapes.many_tags, ""),
    ("run", shapes.hub, ""),
    ("run", shapes.many_nodes, ""),
    ("run", shapes.plain, "--precision half"),
    ("run", shapes.many_small_files, ""),
    ("run", shapes.linked_tables, "--filter statistics --l2 0.01"),
    ("run", shapes.few_devices, "--hops 1 --label-features --l2 0.01"),
]
SGC = ["--model", "sgc"]
EVERY_USE_OF_LABELS = "--label-features --refit --inductive"
AFTER_A_RUN = [
    (shapes.label_sets, "--task multilabel", "train g --like g"),
    (shapes.label_sets, "--task multilabel --threshold 0.01", "predict g --out labels.csv"),
    (shapes.label_vectors, "--task regression", "train g --like g"),
    (shapes.label_vectors, "--task regression", "update g --nodes n.parquet --again"),
    (shapes.many_amounts, "--task regression", f"train g --like g {EVERY_USE_OF_LABELS}"),
    (shapes.many_long_ids, "--label-features", "update g --edges e.parquet --again"),
    (shapes.long_group_ids, "", "update g --nodes n.parquet --again"),
    (shapes.wide_payments, "--hops 1", "update g --rows payments=p.parquet --again"),
]
ON_A_STORED_GRAPH = [
    "propagate g --hops 3 --filter stack",
    "propagate g --filter statistics --wide --out features.parquet",
    "predict g --out predictions.csv",
    "train g --name other --model auto --time-budget 20",
    "train g --name other --model trees --label-features --epochs 20",
    "train g --name other --model mlp --epochs 1",
    "train g --name other --model gcn --epochs 1",
    "train g --name other --model sage --epochs 1",
    "analyze g --max-hops 1",
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The options that read a graph, and those that name a store with it and its model."""
    folder = tmp_path_factory.mktemp("trained")
    tables, store = shapes.plain(folder), ["--store", folder / "store"]
    assert watch("run", "g", *tables, *SGC, *store).status == 0
    return tables, store


@pytest.mark.parametrize(("command", "shape", "options"), RUNS, ids=[r[1].__name__ for r in RUNS])
def test_an_awkward_input_keeps_to_the_minimum_memory(tmp_path, command, shape, options):
    tables = [*shape(tmp_path), *(SGC if command == "run" else [])]
    assert_minimum_memory_holds(command, "g", *tables, *options.split(), "--store", tmp_path / "s")


@pytest.mark.parametrize("command", ON_A_STORED_GRAPH)
def test_a_command_on_a_stored_graph_keeps_to_the_minimum_memory(
    trained, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    assert_minimum_memory_holds(*command.split(), *trained[1])


@pytest.mark.parametrize(("shape", "options", "command"), AFTER_A_RUN)
def test_a_later_command_on_an_awkward_graph_keeps_to_the_minimum_memory(
    shape, options, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    quick = ["--l2", 0.01, "--epochs", 2, "--store", "store"]
    assert watch("run", "g", *shape(tmp_path), *options.split(), *quick).status == 0
    assert_minimum_memory_holds(*command.split(), "--store", "store")


def test_recommending_keeps_to_the_minimum_memory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_minimum_memory_holds("run", "g", *shapes.purchases(tmp_path), *SGC, "--store", "store")
    assert_minimum_memory_holds("update", "g", "--edges", "day.parquet", "--store", "store")


def test_compare_keeps_to_the_minimum_memory_of_the_models_that_it_skipped(trained):
    command = ["compare", "g", "--models", "sgc,linear", *trained[1]]
    skipped = watch(*command, "--memory", "1MiB").output
    minimum = max(map(int, re.findall(r"--memory (\d+)MiB", skipped)))
    models = json.loads(assert_finishes_within(minimum, *command).output)["models"]
    assert [model["skipped"] for model in models] == [None, None]


def test_apply_keeps_to_the_minimum_memory(trained):
    assert_minimum_memory_holds("apply", "g", *trained[0], *trained[1])


def test_update_keeps_to_the_minimum_memory(trained, tmp_path):
    assert_minimum_memory_holds("update", "g", *shapes.one_day(tmp_path), *trained[1])


@pytest.mark.parametrize(
    "day", [shapes.edges_removed, shapes.hubs_removed, shapes.neighbours_listed]
)
def test_an_update_is_refused_once_though_it_changes_more_entries_than_it_has_rows(day, tmp_path):
    store = ["--store", tmp_path / "store"]
    (tmp_path / "day").mkdir()
    assert watch("run", "g", *shapes.crowded(tmp_path), *SGC, *store).status == 0
    assert_minimum_memory_holds("update", "g", *day(tmp_path / "day"), *store)


def test_an_update_with_long_ids_keeps_to_the_minimum_memory(tmp_path):
    tables, store = shapes.long_ids(tmp_path), ["--store", tmp_path / "store"]
    assert watch("run", "g", *tables, *SGC, *store).status == 0
    assert_minimum_memory_holds("update", "g", *shapes.more_long_ids(tmp_path), *store)


def test_an_update_of_linked_tables_with_long_ids_keeps_to_the_minimum_memory(tmp_path):
    store = ["--store", tmp_path / "store"]
    assert watch("run", "g", *shapes.linked_tables(tmp_path), "--hops", 1, *store).status == 0
    assert_minimum_memory_holds("update", "g", *shapes.more_accounts(tmp_path), *store)
