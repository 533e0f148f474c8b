"""What callers of ingest may give it: a check on the outline, and an earlier graph's encoders."""

import re
from dataclasses import replace

import numpy as np
import pytest

from hopline.workers.runtime.memory import MIB, Budget

OLD = "id,kind,age,city,joined\na,x,20.5,Oslo,25/01/2024\nb,y,40,Lima,02/03/2024\n"


def test_given_encoders_are_used_and_saved_whatever_the_new_file_spells(load):
    options = {"label_column": "kind"}
    old = load(OLD, **options)
    text = (
        "ID;City ;extra;joined;AGE\nb;Lima;1;02/03/2024;40\na;Oslo;2;2024-01-25;20,5\nc;Pune;3;;\n"
    )
    new = load(
        text, "source,target\na,b\n", like=old.graph.manifest, ignore_column=["gone"], **options
    )
    assert new.encoders.model_dump() == old.encoders.model_dump()
    np.testing.assert_array_equal(new.x, [*old.x[::-1], np.zeros(4)])
    assert new.report["filled_values"] == 2
    assert new.report["warnings"] == ["Ignored, as the model was trained without them: 'extra'."]


def test_a_column_that_given_encoders_need_is_asked_for_by_name(load, refusal):
    like = load(OLD, label_column="kind").graph.manifest
    assert "trained on: 'age', 'joined'" in refusal("id,city\na,Oslo\n", like=like)


def test_the_same_files_with_other_encoders_are_not_taken_for_the_same_graph(load, write):
    path, earlier = write("id,x\na,1\nb,5\n"), load("id,x\na,10\nb,50\n")
    assert load(path).digest != load(path, like=earlier.graph.manifest).digest


def test_random_features_of_given_encoders_follow_the_ids(load):
    old = load(edges="source,target\na,b\n", max_width=16)
    new = load("id,x\nb,1\na,2\n", like=old.graph.manifest)
    np.testing.assert_array_equal(new.x, old.x[::-1])


@pytest.mark.parametrize("nodes", [10, 150_000])
def test_the_budget_that_a_refusal_names_is_enough_for_every_step(context, load, refusal, nodes):
    ids = np.arange(nodes)
    table = {"id": ids, "x": np.random.default_rng(0).random(nodes), "label": ids * 0.25}
    tables = table, {"source": ids, "target": ids[::-1]}

    def within(size):
        return replace(context, budget=Budget(size * MIB))

    minimum = int(re.search(r"--memory (\d+)MiB", refusal(*tables, context=within(1)))[1])
    assert minimum < 300
    assert load(*tables, context=within(minimum)).nodes == nodes
