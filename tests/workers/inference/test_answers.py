"""Small cases of scoring and explaining, and what is refused."""

import datetime
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

import hopline
from hopline.workers.models.linear.stored_head import Head
from tests.oracle import planted

NEW = {"id": "new", "age": 31, "country": "NO"}
EDGE = {"source": "new", "target": "u7"}


def customers(count=60):
    return [
        {
            "id": f"u{n}",
            "label": "ab"[n % 2],
            "age": 20 + n % 2 * 9 + n % 7,
            "country": ["NO", "SE", None][n % 3],
            "tags": ["x", "y", "z"][: 1 + n % 3],
            "joined": datetime.date(2024, 1 + n % 12, 1),
            "home.floor": n % 4,
        }
        for n in range(count)
    ]


def ring(count=60):
    return [{"source": f"u{n}", "target": f"u{(n + 2) % count}"} for n in range(count)]


def tables(nodes, edges):
    return {"nodes": pa.Table.from_pylist(nodes), "edges": pa.Table.from_pylist(edges)}


def chances(answer):
    return [p for one in answer["predictions"] for p in one["probabilities"].values()]


def odds(answer):
    no, yes = answer["predictions"][0]["probabilities"].values()
    return np.log(yes / no)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    session = hopline.open(tmp_path_factory.mktemp("shop"))
    session.run("shop", **tables(customers(), ring()), l2=0.1)
    return session


def test_a_new_node_changes_its_neighbours_degrees(session, store):
    """c, with x = 2, joins b of a-b. Its feature is 1.0, and stale degrees would give 0.7041."""
    nodes = [{"id": "a", "x": 1.0, "label": "p"}, {"id": "b", "x": 0.0, "label": "q"}]
    nodes += [{"id": f"lone{n}", "x": n % 2 * 3.0, "label": "pq"[n % 2]} for n in range(20)]
    session.run("g", **tables(nodes, [{"source": "a", "target": "b"}]), scale="none", l2=1)
    answer = session.score("g", [{"id": "c", "x": 2}], [{"source": "c", "target": "b"}])
    [(weight, bias)] = Head.of(store.model("g")).layers
    feature = (odds(answer) - np.diff(bias)) / np.diff(weight[0])
    assert feature == pytest.approx([1.0], abs=1e-4)


def test_raw_columns_are_read_by_the_saved_encoders(shop):
    rows = [
        {"id": "n1", "age": 99, "country": "never seen", "tags": ["z", "?"], "home.floor": 2},
        {"id": "n2", "joined": datetime.date(2030, 5, 6)},
    ]
    given = [
        {"home": {"floor": 2.0}, "tags": "z|?", "Country": "never seen", "age": "99", "ID": "n1"},
        {"id": "n2", "joined": "2030-05-06", "age": None, "label": "b"},
    ]
    edges = [{"source": "n1", "target": "u7"}, {"source": "n2", "target": "n1"}]
    grown = shop.apply("shop", **tables(customers() + rows, ring() + edges), live=False)
    expected = shop.predict("shop", ["n1", "n2"], version=grown["model"]["version"])
    assert chances(shop.score("shop", given, edges)) == pytest.approx(chances(expected), abs=1e-5)
    frames = {part: table.to_pandas() for part, table in tables(rows[:1], edges[:1]).items()}
    assert shop.score("shop", **frames) == shop.score("shop", rows[:1], edges[:1])


def test_the_graphs_own_column_names_nulls_and_decimal_mark_hold(session, tmp_path):
    lines = "".join(f"u{n};{'ab'[n % 2]};{n % 2},{n};note\n" for n in range(60))
    (tmp_path / "nodes.csv").write_text(f"user;label;spend;note\n{lines}")
    edges = pa.Table.from_pylist(ring()).rename_columns(["payer", "payee"])
    options = {"id_column": "user", "ignore_column": "note", "null": "-1"}
    session.run("g", nodes=tmp_path / "nodes.csv", edges=edges, **options, l2=0.1)

    def score(**cells):
        return session.score("g", [cells], [{"payer": "n", "target": "u1"}])

    assert score(user="n", spend=1.234, note="x") == score(id="n", spend="1,234")
    assert score(id="n", spend=1.234) != score(id="n", spend=-1) == score(id="n")


@pytest.mark.parametrize("rule", ["drop", "add"])
def test_unknown_ends_follow_the_graphs_rule_and_are_listed(session, rule):
    nodes = [{"id": row["id"], "label": row["label"]} for row in customers()]
    session.run("g", **tables(nodes, ring()), unknown_nodes=rule, l2=0.1)
    edges = [EDGE, {"source": "ghost", "target": "new"}, {"source": "ghost", "target": "u7"}]
    answer = session.score("g", [{"id": "new"}], edges)
    session.apply("g", **tables([*nodes, {"id": "new"}], ring() + edges))
    assert answer["unknown"] == ["ghost"]
    assert chances(answer) == pytest.approx(chances(session.predict("g", "new")), abs=1e-5)


@pytest.mark.parametrize(
    ("nodes", "edges", "named"),
    [
        ([], [], "at least 1"),
        ([{"age": 3}], [], "id of node 1 is missing"),
        ([{"id": True}], [], "Give text or a whole number"),
        ([{"id": "\ud800"}], [], "not Unicode"),
        ([NEW, NEW], [], "Two nodes have the id 'new'"),
        ([{"id": "u7"}], [], "already has a node 'u7'"),
        ([NEW | {"agee": 3}], [], "no column 'agee'"),
        ([NEW | {"Age": 3}], [], "given twice"),
        ([NEW | {"age": "old"}], [], "Node 'new', column 'age'"),
        ([NEW | {"age": 1e300}], [], "too large"),
        ([NEW | {"tags": [["x"]]}], [], "nested too deeply"),
        ([NEW], [EDGE | {"target": "nobody"}], "'nobody'"),
        ([NEW], [{"source": "new"}], "target of edge 1 is missing"),
        ([NEW], [EDGE, EDGE | {"weight": -1}], "weight of edge 2"),
        ([NEW], [EDGE | {"weight": float("nan")}], "weight of edge 1"),
        ([NEW], [EDGE | {"wieght": 2}], "no column 'wieght'"),
    ],
)
def test_a_bad_request_names_its_fault(shop, nodes, edges, named):
    with pytest.raises(hopline.InputError, match=named):
        shop.score("shop", nodes, edges)


def test_an_edge_counts_once_for_each_hop_that_uses_it(shop):
    """The new edge is used by both hops, and the three of u7 by the first."""
    assert shop.score("shop", [NEW], [EDGE], max_edges=5)["predictions"]
    with pytest.raises(hopline.InputError, match=r"more than 4 edges.*hopline apply"):
        shop.score("shop", [NEW], [EDGE], max_edges=4)
    with pytest.raises(hopline.InputError, match="more than 7 edges"):
        shop.explain("shop", "u7", max_edges=7)


def test_a_hub_is_summed_exactly(session, store):
    leaves = 100_000
    ids = np.arange(leaves + 21)
    x = np.where(ids <= leaves, 0.1, ids % 2).astype(np.float32)
    nodes = pa.table({"id": ids, "x": x, "label": pa.array(ids % 2, mask=ids <= leaves)})
    edges = pa.table({"source": ids[1 : leaves + 1], "target": np.zeros(leaves, int)})
    session.run("g", nodes=nodes, edges=edges, scale="none", normalization="mean", l2=0.01)
    [(weight, bias)] = Head.of(store.model("g")).layers
    answer = session.score("g", [{"id": "n", "x": 0.1}], [{"source": "n", "target": 0}])
    assert (odds(answer) - np.diff(bias)) / np.diff(weight[0]) == pytest.approx([0.1], rel=1e-5)


def test_a_short_list_has_the_strongest_and_the_rest_makes_it_whole(shop):
    whole, short = (shop.explain("shop", "u7", top=top, label="a") for top in (0, 2))
    assert (short["label"], short["prediction"]["label"]) == ("a", "b")
    for part in ("nodes", "features"):
        sizes = [abs(one["contribution"]) for one in whole[part]]
        assert (sizes, short[part]) == (sorted(sizes, reverse=True), whole[part][:2])
        assert short["rest"][part]["count"] == len(whole[part]) - 2
        parts = [one["contribution"] for one in (*short[part], short["rest"][part])]
        assert sum(parts) + short["bias"] == pytest.approx(short["logit"], abs=1e-9)
    assert {"age", "country=NO"} <= {one["feature"] for one in whole["features"]}
    other = shop.explain("shop", "u7")["logit"]
    assert other - short["logit"] == pytest.approx(odds(shop.predict("shop", "u7")), abs=1e-4)
    with pytest.raises(hopline.InputError, match="It has: 'a', 'b'"):
        shop.explain("shop", "u7", label="c")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model": "sampled-gcn", "epochs": 2}, "graph network"),
        ({"correct_and_smooth": True}, "corrected and smoothed"),
    ],
)
def test_models_that_need_the_whole_graph_point_to_apply_which_works(session, options, reason):
    given = planted(120)[0]
    session.run("g", **given, **options)
    with pytest.raises(hopline.InputError, match=f"{reason}.*hopline apply"):
        session.score("g", [{"id": "n"}])
    with pytest.raises(hopline.InputError, match=reason):
        session.explain("g", 7)
    session.apply("g", **given)
    before, after = (chances(session.predict("g", range(60), version=v)) for v in (1, 2))
    assert after == pytest.approx(before, abs=1e-4)


def test_a_head_with_hidden_layers_is_not_explained(session):
    session.run("g", **planted(60)[0], model="mlp", epochs=2)
    with pytest.raises(hopline.InputError, match="hidden layers"):
        session.explain("g", 7)


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"task": "multilabel"}, lambda n: ["a", "b", "c"][n % 3 :]),
        ({"task": "regression", "log_target": True}, lambda n: 10.0 * (n % 2) + n % 7),
        ({"task": "regression"}, lambda n: [n % 2 * 1.0, n % 7 * 1.0]),
        ({"inductive": True}, lambda n: "ab"[n % 2]),
    ],
)
def test_every_task_is_scored_and_explained(session, options, label):
    nodes = [row | {"label": label(n)} for n, row in enumerate(customers())]
    session.run("g", **tables(nodes, ring()), l2=0.1, **options)
    [scored] = session.score("g", [NEW], [EDGE])["predictions"]
    session.apply("g", **tables([*nodes, NEW], [*ring(), EDGE]))
    found = session.explain("g", "new")
    assert scored.keys() == found["prediction"].keys()
    for key, value in found["prediction"].items():
        assert scored[key] == pytest.approx(value, abs=1e-4)
    if options.get("task") == "multilabel":
        assert 1 / (1 + np.exp(-found["logit"])) == pytest.approx(scored["probability"], abs=1e-4)
    elif "value" in scored:
        value = np.expm1(found["logit"]) if "log_target" in options else found["logit"]
        assert value == pytest.approx(np.ravel(scored["value"])[0], abs=1e-4)


def test_answers_outlive_the_graph_and_need_neither_torch_nor_dask(session, tmp_path):
    session.run("g", **tables(customers(), ring()), l2=0.1)
    session.delete("graph", "g")
    session.gc()
    before = sorted((tmp_path / "store").rglob("*"))
    script = f"""
import sys, hopline, hopline.service.app
session = hopline.open({str(tmp_path / "store")!r})
assert session.score("g", [{NEW}], [{EDGE}])["predictions"] and session.explain("g", "u7")["nodes"]
print(sorted({{"torch", "dask"}} & sys.modules.keys()))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
    assert sorted((tmp_path / "store").rglob("*")) == before
