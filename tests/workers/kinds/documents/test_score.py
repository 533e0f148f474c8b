"""What a trained model does: score, explain, apply and export."""

import math
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hopline
from hopline.errors import InputError
from hopline.workers.commands.verify import verify
from hopline.workers.kinds.documents.words import MAX_TEXT_BYTES
from tests.texts import topic_table

TABLE = topic_table().rename(columns={"text": "Body"})
NEW = [{"id": f"new{row}", "text": text} for row, text in enumerate(TABLE["Body"])]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    session = hopline.open(folder := tmp_path_factory.mktemp("trained"))
    session.run("sgc", documents=TABLE, text_column="body")
    session.train("sgc", name="linear", model="linear")
    numbers = TABLE.assign(label=TABLE["label"].map(len) * 10.5)
    session.run("numbers", documents=numbers, text_column="body", task="regression")
    return folder


@pytest.fixture
def session(trained, tmp_path):
    return hopline.open(shutil.copytree(trained, tmp_path / "store"))


def values(result):
    rows = result["predictions"]
    return np.array(
        [[*row["probabilities"].values()] if "label" in row else row["value"] for row in rows]
    )


@pytest.mark.parametrize("model", ["sgc", "linear", "numbers"])
def test_a_new_document_gets_what_its_text_got_in_the_graph(session, model):
    stored = values(session.predict(model, TABLE["id"].tolist()))
    np.testing.assert_allclose(values(session.score(model, NEW)), stored, rtol=1e-4, atol=1e-6)


def test_unknown_words_case_and_punctuation_change_nothing(session):
    texts = ["food1 food2", "FOOD1, zebra; Food2!", "zebra", "", None]
    nodes = [{"id": number, "Body": text} for number, text in enumerate(texts)]
    scored = session.score("sgc", nodes)
    assert scored["predictions"][0]["label"] == "food"
    np.testing.assert_array_equal(values(scored), values(scored)[[0, 0, 2, 2, 2]])
    np.testing.assert_array_equal(values(session.score("sgc", [{"id": "a"}])), values(scored)[-1:])


@pytest.mark.parametrize(
    ("nodes", "options", "message"),
    [
        ([{"id": "d0", "text": "a"}], {}, "already has a node 'd0'"),
        ([{"text": "a"}], {}, "id of node 1 is missing"),
        ([{"id": "a", "txet": "a"}], {}, "no column 'txet'"),
        ([{"id": "a", "text": "\ud800"}], {}, "not Unicode"),
        ([{"id": "a", "text": "a" * (MAX_TEXT_BYTES + 1)}], {}, "Document 'a'.*past the limit"),
        (NEW, {"edges": [{"source": "new0", "target": "d0"}]}, "Leave the edges out"),
        (NEW, {"max_edges": 100}, "more than 100 edges"),
    ],
)
def test_a_bad_request_is_refused(session, nodes, options, message):
    with pytest.raises(InputError, match=message):
        session.score("sgc", nodes, **options)


@pytest.mark.parametrize("model", ["sgc", "linear"])
def test_an_explanation_names_words_that_add_up_to_the_logit(session, model):
    food, sport = (session.explain(model, "d0", top=0, label=one) for one in ("food", "sport"))
    words = [one["feature"] for one in food["features"]]
    assert words[0].startswith("food") and set(words) <= set(TABLE["Body"][0].split())
    for part in ("features", "nodes"):
        total = food["bias"] + sum(one["contribution"] for one in food[part])
        assert total == pytest.approx(food["logit"])
    chances = food["prediction"]["probabilities"]
    odds = math.log(chances["food"] / chances["sport"])
    assert food["logit"] - sport["logit"] == pytest.approx(odds, abs=1e-4)


def test_an_explanation_of_a_number_adds_up_to_it(session):
    found = session.explain("numbers", "d1")
    assert found["logit"] == pytest.approx(found["prediction"]["value"], rel=1e-5)


def test_apply_gives_newer_documents_what_score_does(session, store, tmp_path):
    texts = [*(f"zebra {text}" for text in topic_table(30, seed=5)["text"]), ""]
    newer = pd.DataFrame({"id": [f"n{row}" for row in range(31)], "Body": texts})
    scored = session.score("sgc", newer)
    assert session.apply("sgc", documents=newer, gates=False)["model"]["version"] == 2
    applied = session.predict("sgc", newer["id"].tolist())
    np.testing.assert_allclose(values(applied), values(scored), atol=1e-6)
    assert session.explain("sgc", "n2")["features"][0]["feature"].startswith("sport")
    assert session.explain("sgc", "n30")["features"] == []
    session.predict("sgc", out=tmp_path / "out.csv")
    exported = pd.read_csv(tmp_path / "out.csv")["label"].tolist()
    assert exported == [row["label"] for row in scored["predictions"]]
    assert verify(store)["ok"]


def test_a_model_answers_after_its_graph_is_deleted_and_loads_neither_torch_nor_dask(
    session, store, tmp_path
):
    session.delete("graph", "sgc")
    session.gc()
    code = (
        "import sys, hopline; session = hopline.open(sys.argv[1]);"
        "print(session.score('sgc', [{'id': 'a', 'text': 'money1'}])['predictions'][0]['label'],"
        "session.explain('sgc', 'd0')['label'], {'torch', 'dask'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "store"], text=True)
    assert printed == "money food set()\n"
