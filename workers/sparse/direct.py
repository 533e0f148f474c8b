"""Hops on whole rows of X, where they lie in memory.

With few edges a node, as in a tree or a road map, copying X into panels and back would cost more
than all the gathers.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from hopline._arrays import Float32s, Int32s, Int64s
from hopline._native import frozen, native
from hopline.workers.sparse.blocks import Block, deal
from hopline.workers.sparse.formulas import Scaling, Step
from hopline.workers.sparse.kernel import RUN
from hopline.workers.sparse.threads import in_threads

MOST_EDGES_A_NODE = 4
LEAST_COLUMNS = 64
"""Narrower rows are summed faster in a panel's registers."""


def smooth_directly(
    block: Block,
    scaling: Scaling,
    steps: Sequence[Step],
    x: Float32s,
    result: Float32s,
    threads: int,
) -> None:
    """Take `x` through `steps`. The kept ones fill the last columns of `result`."""
    x, shares = frozen(x), deal([block], threads)
    factors = scaling.left, scaling.loops, scaling.right

    def hop(
        source: tuple[Float32s, int], out: tuple[Float32s, int], step: Step, share: list[Block]
    ) -> None:
        blend = np.float32(step.smoothed), np.float32(step.original)
        [(first, csr)] = share
        _hop(first, *csr, *factors, frozen(source[0]), source[1], *out, x, *blend)

    first = result.shape[1] - x.shape[1] * sum(step.kept for step in steps)
    # Steps that aren't kept take turns with the result, so that the last one ends there.
    source, spare = (x, 0), np.empty_like(x)
    for number, step in enumerate(steps, 1):
        out = (spare, 0) if not step.kept and (len(steps) - number) % 2 else (result, first)
        in_threads(partial(hop, source, out, step), shares)
        source = out
        if step.kept:
            first += x.shape[1]


@native
def _hop(
    first: int, indptr: Int64s, indices: Int32s, weights: Float32s | None,
    left: Float32s, loops: Float32s, right: Float32s,
    source: Float32s, source_at: int, out: Float32s, out_at: int,
    x: Float32s, smoothed: np.float32, original: np.float32
) -> None:  # fmt: skip
    width = x.shape[1]
    run, total = np.empty(width, np.float32), np.zeros(width)
    for row in range(first, first + len(indptr) - 1):
        start, stop = indptr[row - first], indptr[row - first + 1]
        values, factor = source[row, source_at:], loops[row] * right[row]
        for column in range(width):
            run[column] = factor * values[column]
        for edge in range(start, stop):
            values, factor = source[indices[edge], source_at:], right[indices[edge]]
            if weights is not None:
                factor *= weights[edge]
            for column in range(width):
                run[column] += factor * values[column]
            if (edge - start) % RUN == RUN - 1:
                for column in range(width):
                    total[column] += run[column]
                    run[column] = 0
        if stop - start >= RUN:
            for column in range(width):
                run[column] += total[column]
                total[column] = 0
        into, factor, values = out[row, out_at:], smoothed * left[row], x[row]
        if original:
            for column in range(width):
                into[column] = factor * run[column] + original * values[column]
        else:
            for column in range(width):
                into[column] = factor * run[column]
