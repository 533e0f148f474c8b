"""The memory that each network needs at most. Pure arithmetic, fitted to measured peaks."""

from hopline.specs.model import ModelSpec
from hopline.workers.models.kind import Shape, scoring_bytes
from hopline.workers.propagate.plan import Sizes, least_bytes
from hopline.workers.runtime.memory import MIB

LIBRARY_BYTES = 176 * MIB
"""What PyG and torch's optimisers add to torch."""
WEIGHT_BYTES = 28
"""For each weight: itself, its gradient, Adam's two moments, and copies."""
SAGE_FANOUTS = (10, 25)
"""The paper's: for a node of the batch, and for each node that it reaches."""
FASTGCN_VALIDATION_FANOUT = 32


def gcn_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.hidden
    inner = spec.hidden * (shape.hops - 1)
    weights = spec.hidden * (shape.columns + inner + shape.outputs) + shape.columns * shape.outputs
    return _whole(shape, spec, weights, 14 * inner + 16 * spec.hidden + 24 * shape.outputs, 0)


def gat_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.hidden and spec.heads
    width, inner = spec.hidden * spec.heads, shape.hops - 1
    weights = width * (shape.columns + inner * width + shape.outputs)
    kept = inner * (4 * width + 32 * spec.heads) + 4 * shape.outputs + 64
    node = 24 * inner * width + 16 * width + 24 * shape.outputs
    return _whole(shape, spec, weights, node, kept + 14 * max(width, shape.outputs))


def appnp_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.hidden
    weights = spec.hidden * (shape.columns + shape.outputs)
    return _whole(shape, spec, weights, 28 * spec.hidden + 32 * shape.outputs, 0)


def mixhop_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.hidden
    width = spec.hidden * (shape.hops + 1)
    parts = shape.outputs * (shape.hops + 1)
    return _whole(shape, spec, width * (shape.columns + parts), 28 * (width + parts), 0)


def sampled_gcn_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.batch_size and spec.fanout
    return _sampled(shape, spec, spec.batch_size * (spec.fanout + 1), spec.fanout, 1)


def sage_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.batch_size
    near, far = (spec.fanout or usual for usual in SAGE_FANOUTS)
    return _sampled(shape, spec, spec.batch_size * (near + 1), far, 1 + (spec.aggregator == "mean"))


def fastgcn_bytes(shape: Shape, spec: ModelSpec) -> int:
    assert spec.batch_size and spec.samples
    reached = max(spec.samples, spec.batch_size * (FASTGCN_VALIDATION_FANOUT + 1) // 2)
    entries = min(spec.batch_size * spec.samples, shape.edges) + spec.batch_size
    training = _sampled(shape, spec, reached, 1, 1) + 64 * shape.nodes + 24 * entries
    return max(
        training, LIBRARY_BYTES + least_bytes(Sizes(shape.nodes, 1 << 30, shape.columns, False))
    )


def _whole(shape: Shape, spec: ModelSpec, weights: int, node_bytes: int, entry_bytes: int) -> int:
    """X is counted as dense, and again for its dropout. --inductive holds a second graph."""
    entries, x = shape.edges + shape.nodes, 4 * shape.nodes * shape.columns
    graph = (x + 24 * entries + 32 * shape.nodes) * (1 + spec.inductive)
    passing = x + node_bytes * shape.nodes + entry_bytes * entries
    scoring = scoring_bytes(shape.nodes, shape.columns, shape.outputs)
    return LIBRARY_BYTES + WEIGHT_BYTES * weights + graph + max(passing, scoring)


def _sampled(shape: Shape, spec: ModelSpec, reached: int, fanout: int, terms: int) -> int:
    """A batch reaches so many nodes, which each draw `fanout` more."""
    assert spec.hidden
    width = max(spec.hidden, shape.outputs)
    row = 16 * (terms * shape.columns + 2 * width) + 64 * fanout
    training = min(reached, shape.nodes) * row + 12 * shape.nodes * (1 + spec.inductive)
    weights = WEIGHT_BYTES * terms * spec.hidden * (shape.columns + shape.outputs)
    scoring = scoring_bytes(shape.nodes, max(shape.columns, terms * width), terms * width)
    hop = least_bytes(Sizes(shape.nodes, 1 << 30, width, False))
    return LIBRARY_BYTES + weights + max(training, scoring, hop)
