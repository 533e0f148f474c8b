"""New groups are scored as `apply` would, and known ones explained."""

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import softmax

import hopline
from hopline.workers.models.linear.stored_head import Head
from tests.oracle import merged_adjacency, smoothed

WORDS, KNOWN = 4, 40


def sentence(number):
    """A chain of words, of which the last is in no group. Every third has no object."""
    random = np.random.default_rng(number)
    marks = ["subject", None, "object" if number % 3 else None, None]
    nodes = [
        {
            "id": str(WORDS * number + word),
            "sentence": f"s{number}" if word < WORDS - 1 else None,
            "mark": marks[word],
            "label": "ab"[number % 2],
            "x": (random.normal(size=3) + number % 2).astype(np.float32).tolist(),
        }
        for word in range(WORDS)
    ]
    # The first word is joined to the sentence before, so new groups reach known nodes.
    starts = range(max(WORDS * number - 1, 0), WORDS * number + WORDS - 1)
    return nodes, [{"source": start, "target": start + 1} for start in starts]


def sentences(numbers):
    found = [*map(sentence, numbers)]
    return [[row for one in found for row in one[part]] for part in range(2)]


def tables(count):
    nodes, edges = map(pa.Table.from_pylist, sentences(range(count)))
    return {"nodes": nodes, "edges": edges}


def train(session, **options):
    columns = {"group_column": "sentence", "part_column": "mark", "scale": "none"}
    session.run("g", **tables(KNOWN), **columns, l2=0.1, **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pooling": "max", "filter": "stack", "unit_rows": True},
        {"pooling": "sum", "directed": True, "direction": "both"},
        {"model": "sign", "epochs": 3},
    ],
    ids=str,
)
def test_new_groups_score_as_they_apply(session, options):
    train(session, **options)
    scored = session.score("g", *sentences(range(KNOWN, KNOWN + 3)))["predictions"]
    session.apply("g", **tables(KNOWN + 3))
    applied = session.predict("g", ["s40", "s41", "s42"])["predictions"]
    for found, expected in zip(scored, applied, strict=True):
        assert found["node"] == expected["node"]
        assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)


@pytest.mark.parametrize("pooling", ["mean", "sum"])
def test_a_groups_logit_is_split_by_its_nodes_and_their_neighbours(session, store, pooling):
    train(session, pooling=pooling, filter="stack", directed=True, direction="both")
    model, (nodes, edges) = store.model("g"), sentences(range(KNOWN))
    a = merged_adjacency(len(nodes), [(*edge.values(), 1) for edge in edges], True, "max")
    rows = smoothed(a, np.eye(len(nodes)), **model.manifest.propagation)
    pools = [rows[12:15].sum(0) / (3 if pooling == "mean" else 1), 0 * rows[14], rows[12]]
    shares, x = np.reshape(pools, (-1, len(nodes))), np.array([node["x"] for node in nodes])
    [(weight, bias)] = Head.of(model).layers
    terms = np.einsum("pj,jf,pfc->jc", shares, x, weight.reshape(len(shares), 3, -1))

    found = session.explain("g", "s3", top=0, label="a")
    chances = [*found["prediction"]["probabilities"].values()]
    assert softmax(terms.sum(0) + bias) == pytest.approx(chances, abs=1e-5)
    assert found["logit"] == pytest.approx(terms[:, 0].sum() + bias[0], abs=1e-5)
    by_node = {int(one["node"]): one["contribution"] for one in found["nodes"]}
    assert by_node == pytest.approx({node: terms[node, 0] for node in range(10, 17)}, abs=1e-5)
    assert {one["node"] for one in found["nodes"] if one["hop"] == 0} == {"12", "13", "14"}
    assert len(found["edges"]) == 6


def test_what_groups_cannot_answer_is_refused(session):
    train(session, pooling="max")
    with pytest.raises(hopline.InputError, match="a value of 'sentence'"):
        session.score("g", [{"id": "n"}])
    with pytest.raises(hopline.InputError, match="already has a group 's3'"):
        session.score("g", [{"id": "n", "sentence": "s3"}])
    with pytest.raises(hopline.InputError, match="pools by the maximum"):
        session.explain("g", "s3")
