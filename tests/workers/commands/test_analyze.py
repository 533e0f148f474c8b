import numpy as np
import pyarrow as pa
import pytest

import hopline
from hopline.cli.main import main
from tests import oracle


def largest(a, self_loops):
    return 1 - np.linalg.eigvalsh(oracle.operator(a, self_loops=self_loops).toarray())[0]


def scores(result, self_loops):
    rows = (row for row in result["sweep"] if row["self_loops"] == self_loops)
    return [row["metrics"]["val"]["accuracy"] for row in rows]


def test_cora_has_the_known_spectrum_and_drops_at_odd_hops_without_loops(session, data):
    cora = data / "cora"
    session.ingest("g", edges=cora / "edges.csv", nodes=cora / "nodes.parquet")
    result = session.analyze("g", max_hops=4, workers=1)
    assert result["largest_eigenvalue"] == pytest.approx({"loops": 1.483, "no_loops": 2}, abs=5e-4)
    assert result["edge_homophily"] == pytest.approx(0.81, abs=5e-3)
    loops, none = scores(result, "fill"), scores(result, "none")
    assert none[1] < none[2] > none[3] < none[4]
    assert none[1] < loops[1]
    assert none[3] < loops[3]


def test_citeseer_converges(session, data):
    folder = data / "citeseer"
    session.ingest("g", edges=folder / "edges.csv", nodes=folder / "nodes.parquet")
    result = session.analyze("g", max_hops=0, workers=1)
    assert result["converged"]
    # As numpy.linalg.eigvalsh has them, which takes too long to repeat here.
    assert result["largest_eigenvalue"] == pytest.approx({"loops": 1.502, "no_loops": 2}, abs=5e-4)


GRAPHS = {
    "a path": [(n, n + 1, 1) for n in range(149)],
    "a star": [(0, n, 1) for n in range(1, 150)],
    "a triangle, and nodes with no edge": [(0, 1, 1), (1, 2, 1), (2, 0, 1)],
    "weights and loops": [
        (int(u), int(v), w / 30 + 0.1)
        for u, v, w in np.random.default_rng(0).integers(150, size=(900, 3))
    ],
}


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("name", GRAPHS)
def test_eigenvalues_are_those_of_a_dense_solver(session, name, directed):
    columns = dict(
        zip(["source", "target", "weight"], zip(*GRAPHS[name], strict=True), strict=True)
    )
    nodes = pa.table({"id": range(150), "x": [row / 2 for row in range(150)]})
    session.ingest("g", edges=pa.table(columns), nodes=nodes, directed=directed)
    result, a = session.analyze("g"), oracle.merged_adjacency(150, GRAPHS[name], directed, "max")
    a = a + a.T if directed else a
    expected = {"loops": largest(a, "fill"), "no_loops": largest(a, "none")}
    assert result["largest_eigenvalue"] == pytest.approx(expected, abs=2e-4)
    assert result["converged"]
    assert (result["edge_homophily"], result["sweep"]) == (None, [])


def test_the_sweep_is_what_train_gives_and_nothing_is_stored(session, store):
    session.ingest("g", **oracle.planted()[0])
    before = {file.key for file in store.files.walk("")}
    result = session.analyze("g", max_hops=2, self_loops="add", workers=1)
    assert {file.key for file in store.files.walk("")} == before
    assert len(result["sweep"]) == 6
    assert result["verdict"]["text"].startswith("The graph helps: the validation accuracy is")
    for row in result["sweep"][2:5]:
        alone = session.train("g", hops=row["hops"], self_loops=row["self_loops"], workers=1)
        assert row["metrics"]["val"].items() <= alone["model"]["metrics"]["val"].items()


@pytest.mark.parametrize(
    ("task", "labels", "expected", "chance"),
    [
        ("classification", ["a", "a", "b", "b", None], 2 / 3, 1 / 2),
        ("multilabel", ["a", "a|b", "b", "b", None], 2 / 3, 22 / 36),
        (
            "regression",
            [1, 2, 4, 8, None],
            np.corrcoef([1, 2, 4, 2, 4, 8], [2, 4, 8, 1, 2, 4])[0, 1],
            0,
        ),
    ],
)
def test_homophily_leaves_out_loops_and_unlabelled_nodes(session, task, labels, expected, chance):
    edges = pa.table({"source": [0, 1, 2, 3, 0], "target": [1, 2, 3, 4, 0]})
    table = {"id": range(5), "x": range(5), "label": labels, "split": ["train"] * 5}
    session.ingest("g", edges=edges, nodes=pa.table(table))
    result = session.analyze("g", task=task, max_hops=0)
    assert result["edge_homophily"] == pytest.approx(expected)
    assert result["chance_homophily"] == pytest.approx(chance, abs=0.01)


def test_the_command_prints_a_table_and_draws(session, store, tmp_path, capsys):
    session.ingest("g", **oracle.planted()[0])
    plot, where = tmp_path / "g.svg", ["--store", store.files.url(""), "--workers", "1"]
    assert main(["analyze", "g", "--max-hops", "1", "--plot", str(plot), *where]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[-4:]] == ["hops", "0", "1", "Drew"]
    assert "Without self-loops" in plot.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hops": 3}, "no use for --hops"),
        ({"self_loops": "none"}, "with and without loops"),
        ({"max_hops": 17}, "max_hops"),
        ({"plot": "g.txt"}, r"ends in \.png"),
        ({"memory": "140MiB"}, "too small to analyze"),
    ],
)
def test_bad_options_are_refused(session, options, message):
    session.ingest("g", **oracle.planted()[0])
    with pytest.raises(hopline.InputError, match=message):
        session.analyze("g", **options)
