import numpy as np
import pyarrow as pa
import pytest

import hopline
from hopline.cli.main import main
from hopline.errors import NotFoundError
from hopline.storage.graphs.comparisons import load_comparison
from tests import oracle

pytestmark = pytest.mark.usefixtures("one_core")


@pytest.fixture
def one_core(monkeypatch):
    monkeypatch.setenv("HOPLINE_WORKERS", "1")


@pytest.fixture
def planted(session):
    tables = oracle.planted()[0]
    session.ingest("g", **tables)
    return tables


def rows(result):
    return {row["type"]: row for row in result["models"]}


def test_figures_are_the_mean_and_spread_of_what_train_gives(session, planted):
    result = session.compare("g", models="gcn,sgc", repeats=3, seed=4, epochs=20, hidden=5)
    assert list(rows(result)) == ["gcn", "sgc"]
    options = {"model": "gcn", "epochs": 20, "hidden": 5}
    alone = [session.train("g", seed=seed, **options)["model"]["metrics"] for seed in (4, 5, 6)]
    gcn, sgc = result["models"]
    for split in ("val", "test"):
        scores = [metrics[split]["accuracy"] for metrics in alone]
        assert gcn["metrics"][split]["accuracy"] == pytest.approx(np.mean(scores))
        assert gcn["spread"][split]["accuracy"] == pytest.approx(np.std(scores, ddof=1))
    assert gcn["gain"] == pytest.approx(
        gcn["metrics"]["val"]["score"] - sgc["metrics"]["val"]["score"]
    )
    assert gcn["seconds"] > 0
    assert gcn["peak_mib"] > 100


def test_the_store_gains_only_the_result_and_stored_hops_are_not_used(session, store, planted):
    features = session.propagate("g")["features"]["key"]
    store.files.remove(f"features/{features}/values/c.0.0")  # reading them would now fail
    before = {file.key for file in store.files.walk("")}
    with pytest.raises(NotFoundError, match="hopline compare g"):
        load_comparison(store, "g")
    result = session.compare("g", models=["sgc", "sign"], epochs=3)
    added = {file.key for file in store.files.walk("")} - before
    assert added == {f"{store.graph('g').manifest.data}/comparison.json"}
    session.ingest("g", **oracle.planted(seed=1)[0])
    assert load_comparison(store, "g") == result
    session.delete("graph", "g", version=1)
    with pytest.raises(NotFoundError):
        load_comparison(store, "g")


def test_a_model_that_is_clearly_better_is_named_whatever_the_test_labels(session):
    # The edges are noise, so smoothing only drowns a node's own feature.
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    edges = pa.table(
        {"source": rng.integers(600, size=3000), "target": rng.integers(600, size=3000)}
    )
    x = oracle.vectors((np.eye(3)[labels] + rng.normal(0, 0.3, (600, 3))).astype(np.float32))
    split = np.repeat(["train", "val", "test"], 200)
    results = []
    for test in (labels[400:], rng.permutation(labels[400:])):
        table = {"id": range(600), "x": x, "label": [*labels[:400], *test], "split": split}
        session.ingest("g", edges=edges, nodes=pa.table(table))
        results.append(session.compare("g", models="sgc,linear"))
    assert results[0]["verdict"] == results[1]["verdict"]
    assert results[0]["verdict"]["better"] == ["linear"]
    assert "beats sgc by more than noise" in results[0]["verdict"]["text"]
    linear, sgc = (rows(results[0])[name] for name in ("linear", "sgc"))
    # Nearly all that they disagree on goes one way, which gives the variance of the pairs.
    assert linear["gain"] == pytest.approx(
        linear["metrics"]["val"]["score"] - sgc["metrics"]["val"]["score"]
    )
    error = np.sqrt(linear["gain"] * (1 - linear["gain"]) / 200)
    assert linear["noise"] == pytest.approx(1.96 * error, rel=0.2)


def test_a_model_that_does_not_fit_is_a_row_that_says_so(store, planted, capsys):
    where = ["--store", store.files.url(""), "--memory", "500MiB"]
    assert main(["compare", "g", "--models", "linear,sgc", "--models", "gat", *where]) == 0
    _, header, linear, _, gat, verdict = capsys.readouterr().out.splitlines()
    assert header.split()[:3] == ["model", "val", "accuracy"]
    result = load_comparison(store, "g")
    assert f"{rows(result)['linear']['metrics']['test']['accuracy']:.4f}" in linear
    assert "too small to train gat" in gat
    assert "--memory" in gat
    assert rows(result)["gat"]["metrics"] is None
    assert verdict.startswith("No model beats sgc")


def test_the_filter_is_for_sgc_alone_and_a_refusal_for_its_model_alone(session, planted):
    found = rows(session.compare("g", models="linear,sgc,sage", hops=1, self_loops="add"))
    for name, options in {"linear": {}, "sgc": {"hops": 1}}.items():
        alone = session.train("g", model=name, self_loops="add", **options)["model"]["metrics"]
        assert found[name]["metrics"]["val"]["macro_f1"] == alone["val"]["macro_f1"]
    assert "--self-loops" in found["sage"]["skipped"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "sgc,gnc"}, "'gnc'"),
        ({"model": "gcn"}, "no use for --model"),
        ({"models": "sgc,gcn", "heads": 2}, "None of the models has a use for --heads"),
        ({"log_target": True}, "no use for --log-target"),
        ({"repeats": 0}, "repeats"),
    ],
)
def test_bad_options_are_refused(session, planted, options, message):
    with pytest.raises(hopline.InputError, match=message):
        session.compare("g", **options)
