"""The samples of S that the sampled networks train on."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.networks.sampling import LayerSampler, Sampler
from hopline.workers.models.networks.sparse import Dropout, Sparse
from hopline.workers.sparse.rows import Allocator
from tests import oracle

FAN = {"source": [0] * 7 + [1, 2], "target": [*range(7), 2, 5]}
FAN["weight"] = [2, 1, 0.5, 3, 1, 1, 4, 2, 1]


def sampler(store, **options):
    return Sampler(store.graph("g"), PropagationSpec(**options), Allocator(1 << 20))


def dense(matrix):
    return (matrix @ torch.eye(matrix.width)).numpy()


@pytest.fixture
def fan(session):
    session.ingest("g", edges=pa.table(FAN), nodes=pa.table({"id": range(7), "x": range(7)}))
    return oracle.merged_adjacency(7, zip(*FAN.values(), strict=True), False, "max")


def test_a_sampled_star_uses_the_whole_graphs_degrees(session, store):
    edges = pa.table({"source": [0] * 4, "target": [1, 2, 3, 4]})
    session.ingest("g", edges=edges, nodes=pa.table({"id": range(5), "x": [0, 1, 1, 1, 1]}))
    sample = sampler(store).sample(np.zeros(1, np.int32), 2, np.random.default_rng(0))
    assert len(set(sample.columns.tolist()) - {0}) == 2
    x = torch.tensor(store.graph("g").features().read_block(0))
    assert (sample @ x).item() == pytest.approx(1.2649, abs=1e-4)


def test_the_mean_of_many_samples_is_the_exact_row(store, fan):
    sample = sampler(store).sample(np.zeros(40_000, np.int32), 3, np.random.default_rng(0))
    mean = dense(sample).mean(axis=0, dtype=float)
    np.testing.assert_allclose(mean, oracle.operator(fan).toarray()[0], rtol=0.03)


@pytest.mark.parametrize("self_loops", ["fill", "add", "none"])
def test_the_whole_operator_and_a_layer_with_room_for_all_are_exact(store, fan, self_loops):
    drawn, s = sampler(store, self_loops=self_loops), oracle.operator(fan, self_loops=self_loops)
    np.testing.assert_allclose(dense(drawn.whole()), s.toarray(), atol=1e-6)
    nodes = np.arange(7, dtype=np.int32)
    rows, sources = LayerSampler(drawn).sample(nodes, 7, np.random.default_rng(0))
    np.testing.assert_allclose(dense(rows), s.toarray()[:, sources], atol=1e-6)


def test_a_layers_sample_follows_the_columns_and_is_unbiased(store, fan):
    layer, rng, nodes = LayerSampler(sampler(store)), np.random.default_rng(0), np.int32([0, 2])
    total, counts, draws = np.zeros((2, 7)), np.zeros(7), 3000
    for _ in range(draws):
        rows, sources = layer.sample(nodes, 3, rng)
        assert len(set(sources)) == 3
        total[:, sources] += dense(rows)
        counts[sources] += 1
    s = oracle.operator(fan).toarray()
    np.testing.assert_allclose(total / draws, s[nodes], rtol=0.08)
    np.testing.assert_allclose(counts / draws, 3 * (s**2).sum(0) / (s**2).sum(), rtol=0.08)


def test_the_gradient_through_a_dropped_sparse_input_is_the_dense_one():
    rng = np.random.default_rng(0)
    columns, values = rng.integers(30, size=4000), rng.random(4000, np.float32) + 1
    x = Sparse.of(np.arange(0, 4001, 10), columns, values, 30)
    dropped, layer = Dropout(0.25)(x), torch.nn.Linear(30, 4)
    assert (dropped.values == 0).float().mean() == pytest.approx(0.25, abs=0.03)
    assert dropped.values.mean() == pytest.approx(values.mean(), rel=0.04)
    ours, theirs = (
        torch.autograd.grad(layer(given).square().mean(), layer.weight)[0]
        for given in (dropped, torch.tensor(dense(dropped)))
    )
    torch.testing.assert_close(ours, theirs)
