"""Labels and splits that would train a confident, wrong model if they were taken as they stand."""

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.workers.ingest.labels.stored import label_items
from hopline.workers.tables.arrow import from_texts

NO_EDGES = pd.DataFrame({"source": [], "target": []})


def labelled(labels, **columns):
    return pd.DataFrame({"id": range(len(labels)), "label": labels, **columns})


def sets(labels):
    lists = label_items(from_texts(labels))
    items = np.array(lists.items.to_pylist())
    return [own.tolist() for own in np.split(items, lists.lengths.cumsum()[:-1])]


@pytest.mark.parametrize(
    "labels",
    [
        ["[0, 1, 1, 0]", "[1, 0, 0, 0]"],
        ["[0. 1. 1. 0.]", "[1. 0. 0. 0.]"],
        ["0 1 1 0", "1 0 0 0"],
        ["0|1|1|0", "1|0|0|0"],
        ["0,1,1,0", "1,0,0,0"],
        ["{f,t,t,f}", "{t,f,f,f}"],
        ["[False, True, True, False]", "[True, False, False, False]"],
        ["tensor([0., 1., 1., 0.])", "tensor([1., 0., 0., 0.])"],
        ["[-1, 1, 1, -1]", "[1, -1, -1, -1]"],
        ["0110", "1000"],
    ],
    ids=lambda labels: labels[0],
)
def test_a_vector_of_bits_is_the_places_that_are_set(labels):
    assert sets(labels) == [["1", "2"], ["0"]]


def test_lists_of_labels_are_not_taken_for_bits():
    assert sets(["0|1", "1", "0"]) == [["0", "1"], ["1"], ["0"]]
    assert sets(["jazz,folk", "folk,pop,soul"]) == [["jazz", "folk"], ["folk", "pop", "soul"]]


def test_vectors_of_fractions_are_no_sets():
    with pytest.raises(hopline.InputError, match="--task regression"):
        sets(["[0.9, 0.1]", "[0.2, 0.8]"])


@pytest.mark.slow
def test_a_model_of_bit_vectors_predicts_their_places(session):
    bits = np.random.default_rng(0).integers(2, size=(80, 3))
    session.run("m", nodes=labelled([*bits], x=[*bits * 1.0]), edges=NO_EDGES, task="multilabel")
    found = session.predict("m", frame=True)["labels"]
    assert [sorted(own) for own in found] == [[*map(str, np.flatnonzero(row))] for row in bits]


@pytest.mark.parametrize("mark", ["NA", "-1", "unknown", "-999"])
def test_a_stand_in_for_no_label_is_refused_until_it_is_named(load, refusal, mark):
    nodes = labelled([mark, "0", mark, "1"]).to_csv(index=False)
    assert f"--no-label={mark}. If it is a label like the others, give --keep-c" in refusal(nodes)
    assert load(nodes, no_label=mark).labels == [None, "0", None, "1"]
    assert load(nodes, keep_column="label").labels == [mark, "0", mark, "1"]


def test_a_far_number_among_amounts_is_refused_and_a_near_one_is_not(load, refusal):
    amounts = [*np.linspace(10, 12, 40), "NA"]
    assert "--no-label=-999" in refusal(labelled([*amounts, -999]).to_csv(index=False))
    assert load(labelled([*amounts, -1, -2.5]).to_csv(index=False)).report["labelled"] == 42


def test_a_days_labels_are_held_to_the_same_rules(session):
    nodes = labelled(["fraud", "ok"] * 10, x=[0, 1] * 10)
    session.run("m", nodes=nodes, edges=NO_EDGES)
    with pytest.raises(hopline.InputError, match="--no-label=NA"):
        session.update("m", nodes=nodes[:1].assign(label="NA"))
    report = session.update("m", nodes=nodes[:1].assign(label="FRAUD"))["graph"]["report"]
    assert report["class_counts"] == {"fraud": 10, "ok": 10}


@pytest.mark.parametrize(("one", "other"), [("0", "0.0"), ("ok", "ok "), ("fraud", "Fraud")])
def test_two_spellings_of_a_label_are_one_class(load, write, one, other):
    nodes = write(labelled([one, other, one, "1"]).to_json(orient="records", lines=True), "n.jsonl")
    graph = load(nodes)
    assert (graph.labels, graph.report["respelled_labels"]) == ([one, one, one, "1"], 1)
    assert load(nodes, keep_column="label").report["classes"] == 2 + (other == "Fraud")


def test_no_label_takes_any_spelling_of_its_number(load):
    assert load("id,label\na,-1.0\nb,2.0\n", no_label=-1).labels == [None, "2.0"]
    assert load("id,label\na,-1\nb,1\n", "a b\n").report["warnings"] == []


@pytest.mark.parametrize("form", ["{}.25", "{}", "${}"])
def test_amounts_are_not_trained_as_classes(session, form):
    nodes = labelled([form.format(100 + 7 * at) for at in range(120)], x=range(120))
    with pytest.raises(hopline.InputError, match="--task regression"):
        session.run("m", nodes=nodes, edges=NO_EDGES)
    assert not session.list()["graphs"]


def test_a_class_in_another_spelling_is_the_same_in_apply(session):
    nodes = labelled(["1", "2"] * 20, x=[0, 1] * 20)
    session.run("m", nodes=nodes, edges=NO_EDGES)
    result = session.apply("m", nodes=nodes.assign(label=["1.0", "2.0"] * 20), edges=NO_EDGES)
    assert result["model"]["metrics"]["test"]["accuracy"] == 1
    assert session.predict("m", 1)["predictions"][0]["label"] == "2"


def test_masks_are_the_split(load, refusal):
    text = "id,train_mask,val_mask,test_mask\na,True,False,False\nb,0,1,0\nc,0,0,1\nd,0,0,0\n"
    graph = load(text)
    assert graph.split == [1, 2, 3, 0] and [*graph.types.values()] == ["random"]
    assert "one split" in refusal(text + "e,1,0,1\n")
    assert load("id,is_test\na,1\nb,0\n").types == {"is_test": "number"}


def test_a_model_that_had_masks_as_features_keeps_them(load):
    text = "id,train_mask,test_mask\na,1,0\nb,0,1\n"
    old = load(text, column=dict.fromkeys(["train_mask", "test_mask"], "number"))
    assert load(text, like=old.graph.manifest).x.tolist() == [[1, 0], [0, 1]]


def test_linked_tables_and_documents_take_masks_and_count_short_rows(session, write):
    path = write("id,label,train_mask,test_mask,text\n1,p,1,0,some words\n2,q,0,1\n")
    for inputs in ({"predict": "t", "tables": {"t": path}}, {"documents": path}):
        report = session.ingest("g", short_rows="pad", **inputs)["graph"]["report"]
        assert (report["split"], report["padded_rows"]) == ({"train": 1, "val": 0, "test": 1}, 1)
        assert [one["role"] for one in report["columns"]].count("mask") == 2


def test_a_days_files_are_read_by_the_same_rules(session, write):
    nodes, edges = labelled(["p", "q"] * 10, x=[0, 1] * 10), write("source,target,weight\n0,1,1\n")
    session.run("m", nodes=nodes, edges=edges)
    day = {"source": ["2", "3"], "target": [["4", "6"], ["3"]], "weight": [1, 0]}
    result = session.update("m", nodes=write("id,label,x\nTotal,,10\n"), edges=write(day))
    assert result["graph"]["edges"] == 3
    assert "'Total', is read as a node" in str(result)


SETS = [["a", "b"], ["a"], [], ["c", "a"]] * 5
VECTORS = [[0.25 * row, 1.5] for row in range(20)]
PRINTED = {"python": str, "bars": lambda items: "|".join(map(str, items)) or "[]"}


def test_parts_may_have_their_labels_as_lists_and_as_text(load, write, tmp_path):
    write(labelled(SETS).to_json(orient="records", lines=True), "parts/0.jsonl")
    write(labelled(SETS).assign(id=range(20, 40)).to_csv(index=False), "parts/1.csv")
    assert load(tmp_path / "parts").report["class_counts"] == {"a": 30, "b": 10, "c": 10}


@pytest.mark.parametrize("printed", PRINTED.values(), ids=PRINTED)
@pytest.mark.parametrize("text_first", [False, True])
@pytest.mark.parametrize(("labels", "task"), [(SETS, "multilabel"), (VECTORS, "regression")])
def test_a_day_may_have_as_text_the_labels_that_were_lists(
    session, labels, task, text_first, printed
):
    lists, text = (labelled(some, x=range(20)) for some in (labels, [*map(printed, labels)]))
    first, day = (text, lists) if text_first else (lists, text)
    before = session.run("m", nodes=first, edges=NO_EDGES, task=task, l2=0.1)["model"]
    after = session.update("m", nodes=day[:10])["model"]
    assert after["metrics"] == before["metrics"]
    assert session.train("m", like="m")["model"]["classes"] == before["classes"]
