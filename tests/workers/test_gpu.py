"""Every path of `--device cuda`, against SciPy in float64 or against the same work on the CPU."""

import re
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse as sp
import torch

import hopline
from tests import oracle, training
from tests.memory import peaks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA GPU")

FILTERS = ["power", "ppr", "average", "stack"]
NETWORKS = ["gcn", "gat", "appnp", "mixhop", "sampled-gcn", "sage", "fastgcn"]


def uneven(nodes=3000, columns=75, weighted=True):
    """A directed graph with hubs and loops, whose first and last rows are empty, and its X."""
    rng = np.random.default_rng(0)
    targets = 3 + (rng.random(20 * nodes) ** 6 * (nodes - 6)).astype(int)
    ends = targets, rng.integers(nodes, size=len(targets))
    a = sp.csr_array((rng.random(len(targets), np.float32) + 0.1, ends), (nodes, nodes))
    return a if weighted else a.sign(), rng.random((nodes, columns), np.float32) - 0.2


def weights_of(store, name):
    return np.concatenate([w.ravel() for _, w in sorted(store.model(name).weights().items())])


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("normalization", ["symmetric", "mean", "none"])
@pytest.mark.parametrize("self_loops", ["fill", "add", "none"])
def test_every_filter_agrees_with_scipy(filter, weighted, normalization, self_loops):
    a, x = uneven(weighted=weighted)
    options = {"filter": filter, "normalization": normalization, "self_loops": self_loops}
    expected = oracle.smoothed(a, x, 3, **options)
    oracle.assert_exact(hopline.propagate(a, x, 3, **options, device="cuda"), expected)
    held = hopline.propagate(a, torch.tensor(x).cuda(), 3, **options, device="cuda")
    oracle.assert_exact(held.cpu().numpy(), expected)


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("hops", [1, 3, 16])
@pytest.mark.parametrize("normalization", ["symmetric", "mean"])
def test_half_precision_is_within_its_bound(filter, hops, normalization):
    a, x = oracle.with_a_hub(20_000)
    options = {"filter": filter, "normalization": normalization}
    expected = oracle.smoothed(a, x, hops, **options)
    smooth = partial(hopline.propagate, a, hops=hops, **options, device="cuda", precision="half")
    oracle.assert_half(smooth(x), expected)
    oracle.assert_half(smooth(torch.tensor(x).cuda()).cpu().numpy(), expected)


def test_in_half_precision_a_hubs_sum_passes_the_range_of_float16():
    a, x = oracle.with_a_hub(1_000_000, columns=8)
    actual = hopline.Operator(a, "none", device="cuda", precision="half") @ x
    oracle.assert_half(actual, oracle.smoothed(a, x, 1, normalization="none"))


def test_weighted_edges_are_gathered_in_single_precision():
    a, x = uneven()
    actual = hopline.propagate(a, x, device="cuda", precision="half")
    oracle.assert_exact(actual, oracle.smoothed(a, x))


def test_a_stored_propagation_in_half_precision_is_within_its_bound(session):
    a, x = oracle.with_a_hub(3000)
    entries = a.tocoo()
    edges = pa.table({"source": entries.col, "target": entries.row})
    nodes = pa.table({"id": np.arange(len(x)), "x": oracle.vectors(x)})
    session.ingest("g", edges=edges, nodes=nodes, scale="none")
    ids, actual = session.features("g", precision="half", device="cuda")
    oracle.assert_half(actual[:], oracle.smoothed(a, x)[list(map(int, ids.to_pylist()))])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("columns", [0, slice(1), slice(None, None, 2), slice(0), slice(None)])
def test_a_tensor_on_the_gpu_gives_one_like_it_and_is_left_as_it_was(dtype, columns):
    a, x = uneven()
    given = torch.tensor(x).to("cuda", dtype)[:, columns]
    before = given.clone()
    result = hopline.Operator(a, device="cuda") @ given
    torch.testing.assert_close(result.cpu(), hopline.Operator(a) @ given.cpu(), atol=2e-3, rtol=0)
    assert result.is_cuda and torch.equal(given, before)


def test_a_graph_without_edges_keeps_its_features():
    x = torch.rand(5, 3, device="cuda")
    for empty in (sp.csr_array((5, 5)), np.empty((2, 0), int), np.array([[0], [0]])):
        assert torch.equal(hopline.Operator(empty, device="cuda") @ x, x)


def test_a_hub_is_exact():
    leaves = np.arange(3_000_000)
    x = np.full((len(leaves), 8), 0.1, np.float32)
    result = hopline.propagate(np.array([leaves, 0 * leaves]), x, 1, "mean", device="cuda")
    oracle.assert_exact(result, x)


def test_the_same_input_gives_the_same_bits():
    a, x = uneven(100_000)
    first, *others = (hopline.propagate(a, x, device="cuda") for _ in range(4))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("filter", FILTERS)
def test_a_stored_propagation_agrees_with_scipy(session, filter):
    a, x = uneven()
    entries = a.tocoo()
    edges = pa.table({"source": entries.col, "target": entries.row, "weight": entries.data})
    nodes = pa.table({"id": np.arange(len(x)), "x": oracle.vectors(x)})
    session.ingest("g", edges=edges, nodes=nodes, directed=True, scale="none")
    result = session.propagate("g", filter=filter, direction="both", device="cuda")
    ids, actual = oracle.read_features(result)
    expected = oracle.smoothed(a, x, filter=filter, direction="both")
    oracle.assert_exact(actual, expected[list(map(int, ids))])


@pytest.mark.parametrize("options", [{}, {"optimizer": "adam"}, {"label_features": True}])
def test_sgc_gives_the_answers_that_the_cpu_gives(tmp_path, options):
    sessions = [hopline.open(tmp_path / device, device=device) for device in ("cpu", "cuda")]
    for session in sessions:
        session.run("g", **oracle.planted()[0], l2=0.01, **options)
    np.testing.assert_allclose(*map(training.probabilities, sessions), atol=1e-3)


@pytest.mark.parametrize("model", ["mlp", "sign", *NETWORKS])
def test_a_network_learns_and_the_cpu_gives_the_same_answers_from_its_weights(session, model):
    tables, options = oracle.planted()[0], {"epochs": 25, "learning_rate": 0.05, "hidden": 8}
    result = session.run("g", **tables, model=model, **options, device="cuda")
    assert result["model"]["metrics"]["val"]["accuracy"] > (0.5 if model == "mlp" else 0.7)
    on_gpu = training.probabilities(session)
    session.apply("g", **tables, device="cpu")
    np.testing.assert_allclose(on_gpu, training.probabilities(session), atol=2e-5)


@pytest.mark.parametrize("model", ["sgc", "mlp", "sign", *NETWORKS])
def test_the_same_seed_gives_the_same_model(session, store, model):
    tables, options = oracle.planted(6000)[0], {} if model == "sgc" else {"epochs": 4}
    for name in ("first", "second"):
        session.run(name, **tables, model=model, **options, device="cuda")
    np.testing.assert_array_equal(weights_of(store, "first"), weights_of(store, "second"))


@pytest.mark.parametrize("model", ["sgc", "gcn"])
def test_the_command_keeps_within_its_minimum_memory(session, tmp_path, model):
    session.ingest("g", **oracle.planted()[0])
    command = "train", "g", "--store", tmp_path / "store", "--model", model, "--device", "cuda"
    refusal = peaks.watch(*command, "--memory", "1MiB")
    peaks.assert_finishes_within(int(re.search(r"--memory (\d+)MiB", refusal.log)[1]), *command)
