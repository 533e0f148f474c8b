"""Each step on a manifest as a release wrote it. tests/releases has the releases' whole stores."""

import json

import pytest

from hopline.errors import DamagedStoreError
from hopline.storage import migrations
from hopline.storage.graphs.description import GraphDescription
from hopline.storage.store import Store
from tests.samples import publish_model

FILLED_IN = {"task": "classification", "optimizer": "adam", "l2": 5e-4, "hidden": 64, "seed": 7}
STACKED = {"hops": 3, "filter": "stack", "alpha": 0.1, "direction": "both"}


@pytest.fixture
def released(tmp_path):
    """Turns a new store into one of format 1, and gives its model as that is loaded."""
    publish_model(Store(tmp_path))
    (tmp_path / "hopline.json").write_text('{"format": 1}')
    path = tmp_path / "models/m/1.json"
    record = json.loads(path.read_text())
    for name in ("format", "positive", "requested"):
        del record[name]
    del record["input"]["format"]
    record["input"]["kind"] = "tables"

    def load(**fields):
        path.write_text(text := json.dumps(record | {"options": {"type": "sgc"}} | fields))
        manifest = Store(tmp_path).model("m").manifest
        assert path.read_text() == text
        return manifest

    return load


def test_an_edge_list_gets_its_name(released):
    assert released().input.kind == "edge_list"


@pytest.mark.parametrize(("first", "positive"), [(39, "no"), (40, "yes"), (90, "yes")])
def test_the_positive_class_is_the_rare_one_or_else_the_later(released, first, positive):
    figures = {"precision": 1, "recall": 1, "f1": 1}
    counts = {"no": figures | {"nodes": first}, "yes": figures | {"nodes": 100 - first}}
    assert released(metrics={"train": {"nodes": 100, "per_class": counts}}).positive == positive


def test_smoothing_that_was_not_measured_is_left_out(released):
    training = released(training={"first_temperature": 2.0, "smoothing": {}}).training
    assert training.model_dump() == {"first_temperature": 2.0}


def test_the_requested_options_are_those_that_were_not_defaults(released):
    model = released(type="sign", options=FILLED_IN | {"type": "sign"}, propagation=STACKED)
    requested = {"propagation": {"direction": "both"}, "model": {"type": "sign", "seed": 7}}
    assert model.requested == requested


def test_auto_was_requested_and_not_the_candidate_that_it_chose(released):
    options = {"type": "sgc", "optimizer": "lbfgs", "time_budget": 600}
    model = released(type="auto", options=options, propagation=STACKED)
    assert model.requested == {"propagation": {"direction": "both"}, "model": {"type": "auto"}}


def test_a_manifest_that_no_step_can_read_is_damaged(released):
    with pytest.raises(DamagedStoreError, match="not a whole manifest"):
        released(input=None)


def test_a_store_is_raised_to_the_present_format_only_by_publishing(released, tmp_path):
    released()
    assert json.loads((tmp_path / "hopline.json").read_text()) == {"format": 1}
    publish_model(Store(tmp_path))
    assert json.loads((tmp_path / "hopline.json").read_text()) == {"format": migrations.FORMAT}


def test_only_the_steps_after_a_manifests_format_are_taken():
    steps = {to: [lambda record, to=to: record["taken"].append(to)] for to in (4, 3)}
    for stated, taken in ({}, [3, 4]), ({"format": 3}, [4]), ({"format": 4}, []):
        migrations.migrate(record := stated | {"taken": []}, steps)
        assert record["taken"] == taken


def test_columns_and_labels_are_taken_from_the_report():
    weight = {"table": "edges", "name": "w", "role": "weight", "type": None, "width": 0}
    labels = {"label_type": "category", "classes": 2, "class_counts": {"no": 3, "yes": 1}}
    graph = {"kind": "tables", "report": {"columns": [weight], "label_decimal": "comma", **labels}}
    migrations.migrate(graph, migrations.GRAPH_STEPS)
    described = GraphDescription(nodes=4, features=1, has_split=False, **graph)
    assert described.column_with("weight") == "w"
    assert (described.labels.decimal, described.labels.commonest) == ("comma", ["no", "yes"])
