"""Layouts that only large graphs get, and the GPU's operator on the CPU."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch

import hopline
from hopline._native import frozen
from hopline.specs.propagation import PropagationSpec
from hopline.storage.arrays.csr import Csr
from hopline.workers.sparse import cuda
from hopline.workers.sparse.blocks import Block, within
from hopline.workers.sparse.cuda import TorchOperator
from hopline.workers.sparse.formulas import Scaling, filter_steps
from hopline.workers.sparse.layout import UNTILED, Layout, choose_layout
from hopline.workers.sparse.ordering import community_rank
from tests import oracle

MIB = 1 << 20


def clustered(nodes, degree, inside):
    rng = np.random.default_rng(0)
    sources, targets = (rng.random((2, nodes * degree // 2)) ** 2 * nodes).astype(np.int32)
    targets = np.where(rng.random(len(sources)) < inside, targets // 8 * 8 + sources % 8, targets)
    a = sp.csr_array((np.ones(len(sources), np.float32), (sources, targets)), (nodes, nodes))
    return a + a.T


def as_block(a):
    return Block(0, Csr(frozen(a.indptr.astype(np.int64)), frozen(a.indices), frozen(a.data)))


def test_communities_are_put_side_by_side():
    rank = community_rank([as_block(clustered(8000, 60, 0.9))], threads=2)
    assert sorted(rank) == list(range(8000))
    in_order = np.argsort(rank) % 8
    assert (in_order[1:] == in_order[:-1]).mean() > 0.8


def test_a_graph_without_communities_keeps_its_order():
    assert community_rank([as_block(clustered(8000, 60, 0))], threads=2) is None


def test_the_layout_follows_the_cache_and_the_work():
    assert choose_layout(10_000, 10**7, 100, 4 * MIB) == Layout()
    assert choose_layout(250_000, 10**8, 100, 4 * MIB) == Layout(15, reorder=True)
    assert choose_layout(250_000, 10**8, np.inf, 4 * MIB) == Layout(15, reorder=True)
    assert choose_layout(250_000, 10**8, 0, 4 * MIB) == Layout()
    assert choose_layout(250_000, 10**8, 4, 8 * MIB) == Layout(16, reorder=False)
    assert choose_layout(250_000, 10**8, 1, 4 * MIB) == Layout()
    assert choose_layout(2_500_000, 10**8, 8, 4 * MIB) == Layout(UNTILED, reorder=True)


def test_a_graph_large_enough_for_tiles_and_threads_is_exact():
    a = clustered(80_000, 70, 0.8)
    x = np.random.default_rng(1).random((80_000, 35), np.float32)
    x[:, 0] = np.sqrt(a.sum(axis=1) + 1)
    actual = hopline.Operator(a, self_loops="add", workers=2) @ x
    oracle.assert_exact(actual, oracle.smoothed(a, x, 1, self_loops="add"))
    np.testing.assert_allclose(actual[:, 0], x[:, 0], rtol=1e-5)


@pytest.mark.parametrize("filter", ["power", "ppr", "average", "stack"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("share", [1 << 27, 3000])
def test_the_torch_operator_agrees_with_scipy(monkeypatch, filter, weighted, share):
    monkeypatch.setattr(cuda, "EDGES_A_SHARE", share)
    a = clustered(800, 40, 0.5).tolil()
    a[5:9], a[0] = 0, 1
    a = sp.csr_array(a) if weighted else sp.csr_array(a).sign()
    block = as_block(a) if weighted else Block(0, as_block(a).csr._replace(weights=None))
    blocks = [*within([block], slice(0, 5)), *within([block], slice(5, 9))]
    blocks += within([block], slice(9, 800))
    scaling = Scaling.of(a.sum(axis=1, dtype=float), a.diagonal() > 0, "symmetric", "fill")
    x = np.random.default_rng(1).random((800, 40), np.float32)
    spec, operator = PropagationSpec(hops=3, filter=filter), TorchOperator(blocks, scaling, "cpu")
    results = operator.smooth([x.copy()], filter_steps(spec), lambda: None)
    actual = np.hstack([x] * (filter == "stack") + [panel.copy() for panel in results])
    oracle.assert_exact(actual, oracle.smoothed(a, x, 3, filter))
    np.testing.assert_allclose(operator.apply(torch.tensor(x), spec), actual, rtol=1e-6)


@pytest.mark.parametrize("filter", ["power", "ppr", "average", "stack"])
@pytest.mark.parametrize("hops", [1, 3, 16])
def test_the_torch_operator_is_within_the_bound_of_half_precision(filter, hops):
    a, x = oracle.with_a_hub(2000)
    scaling = Scaling.of(a.sum(axis=1, dtype=float), a.diagonal() > 0, "symmetric", "fill")
    operator = TorchOperator([Block(0, as_block(a).csr._replace(weights=None))], scaling, "cpu")
    spec = PropagationSpec(hops=hops, filter=filter, precision="half")
    actual = operator.apply(torch.tensor(x), spec).numpy()
    oracle.assert_half(actual, oracle.smoothed(a, x, hops, filter))


def test_the_torch_operator_takes_a_graph_without_edges():
    block = Block(0, Csr(np.zeros(6, np.int64), np.empty(0, np.int32), None))
    scaling, x = Scaling.of(np.zeros(5), np.zeros(5, bool), "mean", "add"), torch.rand(5, 3)
    assert torch.equal(TorchOperator([block], scaling, "cpu").apply(x, PropagationSpec()), x)


def test_the_torch_operator_is_exact_on_a_hub():
    leaves = 300_000
    indptr = np.append(0, np.full(leaves, leaves))
    block = Block(0, Csr(indptr, np.arange(leaves, dtype=np.int32), None))
    scaling = Scaling.of(np.diff(indptr).astype(float), np.zeros(leaves, bool), "mean", "none")
    panels = list(np.full((2, leaves, 8), 0.1, np.float32))
    steps = filter_steps(PropagationSpec(hops=1))
    [result] = TorchOperator([block], scaling, "cpu").smooth(panels, steps, lambda: None)
    assert result[0, 0] == pytest.approx(0.1, rel=5e-6)
