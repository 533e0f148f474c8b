import numpy as np
import pyarrow as pa
import pytest

from hopline.workers.kinds.edge_list.features import derived
from hopline.workers.kinds.edge_list.features.derived import rescaled, subgraph

NODES = 60
ROWS = np.arange(0, NODES, 3)
OTHERS = np.setdiff1d(np.arange(NODES), ROWS)


def people(others=None):
    """`others` changes the numbers of the nodes that are not among ROWS."""
    rng = np.random.default_rng(0)
    table = {
        "id": np.arange(NODES),
        "amount": rng.lognormal(3, 2, NODES),
        "age": np.where(np.arange(NODES) % 9 == 0, np.nan, rng.integers(18, 80, NODES)),
        "member": rng.integers(0, 2, NODES).astype(float),
        "joined": rng.integers(19000, 20000, NODES),
    }
    for name in [*table][1:] if others else ():
        table[name][OTHERS] = others(name, table[name][OTHERS])
    return table | {
        "joined": pa.array(table["joined"].astype(np.int32)).cast(pa.date32()),
        "city": rng.choice(["Oslo", "Lima", "Pune"], NODES),
        "label": rng.choice(["a", "b"], NODES),
    }


def far_and_patchy(name, values):
    if name == "joined":
        return values * 3
    return np.where(np.arange(len(values)) % 7 == 0, np.nan, 1e12 * (1 + values))


@pytest.fixture
def derive(context, load):
    def make(function, stored, rows=ROWS):
        with context.store.draft() as data:
            return type(stored)(function(context, stored.graph, rows, data))

    return make


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_subgraph_is_the_graph_that_its_own_tables_give(
    load, derive, monkeypatch, directed, weighted
):
    monkeypatch.setattr(derived, "SPILL_EDGES", 100)
    rng = np.random.default_rng(1)
    ends = rng.integers(0, NODES, (2, 900))
    edges = pa.table({"source": ends[0], "target": ends[1], "weight": rng.random(900)})
    edges = edges if weighted else edges.drop_columns("weight")
    nodes = pa.table(people() | {"split": rng.choice(["train", "val"], NODES)})
    nodes = nodes.drop_columns(["age", "city"])
    options = {"directed": directed, "scale": "none"}

    part = derive(subgraph, load(nodes, edges, **options))

    alone = load(nodes.take(ROWS), edges.filter(np.isin(ends, ROWS).all(0)), **options)
    assert len(part.pairs) > 50
    for name in ("pairs", "ids", "labels", "split", "named", "edges", "digest"):
        assert getattr(part, name) == getattr(alone, name)


def test_a_subgraph_keeps_the_numbers_of_groups(load, derive):
    whole = load({"id": [*"abcd"], "team": [*"xyyz"]}, group_column="team")
    part = derive(subgraph, whole, np.array([2, 3]))
    assert (part.edges, part.graph.groups().of_node.tolist()) == (0, [1, 2])


@pytest.mark.parametrize("scale", ["auto", "standard"])
def test_rescaled_rows_owe_nothing_to_the_numbers_of_other_nodes(load, derive, scale):
    plain = derive(rescaled, load(people(), scale=scale))
    wild = derive(rescaled, load(people(far_and_patchy), scale=scale))
    assert np.array_equal(plain.x[ROWS], wild.x[ROWS])
    assert derive(subgraph, plain).digest == derive(subgraph, wild).digest
    assert plain.digest != wild.digest

    alone = load(pa.table(people()).take(ROWS), scale=scale)
    assert plain.encoders.names == alone.encoders.names
    np.testing.assert_allclose(plain.x[ROWS], alone.x, atol=1e-6)


@pytest.mark.parametrize("scale", ["auto", "standard", "none"])
def test_the_encoders_of_a_rescaled_graph_give_its_features(load, derive, scale):
    vectors = np.random.default_rng(2).normal(5, 2, (NODES, 3)).tolist()
    vectors[1] = None
    table = pa.table(people() | {"place": vectors, "bio": ["likes a good long walk"] * NODES})
    found = derive(rescaled, load(table, scale=scale, max_width=8))
    assert "place is missing" not in found.encoders.names
    values = {name: table[name].combine_chunks() for name in table.column_names}
    expected = found.encoders.encode(values, np.empty_like(found.x))
    np.testing.assert_allclose(found.x, expected, atol=1e-5)
    assert derive(rescaled, found).x == pytest.approx(found.x, abs=1e-5)


def test_a_graph_that_nothing_scaled_is_not_copied(load, derive):
    stored = load({"id": range(NODES), "x": np.eye(NODES).tolist(), "flag": [0, 1] * 30})
    assert derive(rescaled, stored).graph is stored.graph
