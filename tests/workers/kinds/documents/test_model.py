import numpy as np
import pytest

from hopline.errors import InputError
from tests.texts import TOPICS, topic_table


def probabilities(store, name):
    return store.model(name).predictions().read_block(0)


def assert_same_weights(store, *names):
    first, second = (store.model(name).weights() for name in names)
    for name, values in first.items():
        np.testing.assert_array_equal(values, second[name])


@pytest.mark.parametrize(
    "options", [{}, {"model": "linear"}, {"model": "ssgc", "hops": 3}, {"inductive": True}]
)
def test_topics_are_learnt_with_the_words_and_l2_of_least_validation_loss(session, options):
    result = session.run("g", documents=topic_table(), **options)
    training = result["model"]["training"]
    assert result["features"] is None
    assert result["model"]["metrics"]["test"]["accuracy"] > 0.9
    [chosen] = [
        row
        for row in training["word_search"]
        if all(row[key] == training[key] for key in ("stop_words", "least_documents", "l2"))
    ]
    assert chosen["loss"] < 1.01 * min(row["loss"] for row in training["word_search"])
    assert {row["stop_words"] for row in training["word_search"]} == {False, True}
    assert len({row["least_documents"] for row in training["word_search"]}) > 1


def test_stop_words_are_kept_where_they_tell_the_classes_apart(session):
    table = topic_table(topics=["any"])
    table["label"] = ["yes", "no"] * 75
    table["text"] += [" very", " not"] * 75
    model = session.run("g", documents=table)["model"]
    assert model["training"]["stop_words"]
    assert model["metrics"]["test"]["accuracy"] > 0.9


def test_the_test_labels_have_no_part_in_the_weights(session, store):
    table = topic_table()
    session.run("a", documents=table)
    table.loc[table["split"] == "test", "label"] = "food"
    session.run("b", documents=table)
    assert_same_weights(store, "a", "b")


def test_the_test_texts_have_no_part_in_inductive_weights(session, store):
    table = topic_table()
    session.run("a", documents=table, inductive=True)
    table.loc[table["split"] == "test", "text"] = topic_table(seed=1)["text"]
    session.run("b", documents=table, inductive=True)
    first, second = (probabilities(store, name)[:120] for name in "ab")
    np.testing.assert_allclose(first, second, atol=2e-3)


def test_the_order_of_the_rows_does_not_matter(session, store):
    table = topic_table().drop(columns="split")
    session.run("a", documents=table)
    session.run("b", documents=table[::-1])
    np.testing.assert_allclose(
        probabilities(store, "a"), probabilities(store, "b")[::-1], atol=2e-3
    )


def test_a_tenth_that_stood_in_for_val_is_learnt_from_after_it_was_measured(session):
    table = topic_table().replace({"val": "train"})
    table["label"] = np.random.default_rng(0).choice(TOPICS, len(table))
    model = session.run("g", documents=table, model="linear", l2=1e-5)["model"]
    predicted = session.predict("g", table["id"].tolist()[:120])["predictions"]
    assert [row["label"] for row in predicted] == table["label"].tolist()[:120]
    assert model["training"]["refitted"]
    assert model["metrics"]["val"]["accuracy"] < 0.8


def test_more_classes_than_a_panel_has_columns(session):
    table = topic_table(700, topics=[f"t{number}x" for number in range(35)])
    model = session.run("g", documents=table, l2=1e-4)["model"]
    assert {row["l2"] for row in model["training"]["word_search"]} == {1e-4}
    assert model["metrics"]["test"]["accuracy"] > 0.9


def test_several_labels_and_numbers_are_learnt_too(session):
    table = topic_table()
    tags = table["label"].map({"food": "a|b", "money": "b|c", "sport": "c"})
    numbers = table["label"].map({"food": 10.5, "money": 20.5, "sport": 40.5})
    for task, labels in {"multilabel": tags, "regression": numbers}.items():
        model = session.run(task, documents=table.assign(label=labels), task=task)["model"]
        assert model["metrics"]["test"]["score"] > 0.75


@pytest.mark.parametrize("texts", [["soup", "goal"], ["same", "same"], ["soup", ""]])
def test_two_documents_are_enough_to_train(session, store, texts):
    session.run("g", documents=topic_table(2).assign(text=texts, split="train"))
    found = probabilities(store, "g")
    assert (found[0, 0] > found[1, 0] + 0.1) == (texts[0] != texts[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gcn"}, "Use --model sgc or"),
        ({"filter": "stack"}, "--filter stack can't"),
        ({"normalization": "mean"}, "--normalization mean can't"),
        ({"optimizer": "adam"}, "--optimizer adam can't"),
        ({"correct_and_smooth": True}, "--correct-and-smooth can't"),
        ({"hidden": 8}, "no use for --hidden"),
    ],
)
def test_an_option_that_documents_have_no_use_for_is_refused(session, store, options, message):
    with pytest.raises(InputError, match=message):
        session.run("g", documents=topic_table(), **options)
    assert not store.graphs.names()


def test_there_is_no_feature_set_to_store(session):
    session.ingest("g", documents=topic_table())
    for command in (session.propagate, session.estimate):
        with pytest.raises(InputError, match="is of documents, so it has no feature sets"):
            command("g")
