"""The inner loop: sums of rows of a panel, gathered along edges.

A panel is a few columns of X for every node, so that one node's row is whole cache lines and a
running sum stays in vector registers. LLVM splits the vector into whatever the CPU has.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from hopline._arrays import Float32s
from hopline._native import emit_prefetch, frozen, instruction, native

ONES = frozen(np.empty(0, np.float32))
"""Stands for a factor of 1 in every row."""
LANES = 8
"""A panel's width is a multiple of this."""
RUN = 128
"""The longest float32 sum. A longer row is summed in runs, and the runs in float64."""
LINES_AHEAD = 64
"""The cache lines that are asked for before they are needed."""

_I64 = ir.IntType(64)


def width_tag(width: int) -> tuple[int, ...]:
    """Carries a width in its type, so that numba compiles a kernel for each width."""
    return (0,) * (width // LANES)


class _Emitter:
    """LLVM instructions on whole rows of a panel."""

    def __init__(self, builder: Any, width: int) -> None:
        self.b, self.width = builder, width
        self.single = ir.VectorType(ir.FloatType(), width)
        self.double = ir.VectorType(ir.DoubleType(), width)

    def address(self, panel: Any, row: Any, column: int = 0) -> Any:
        return self.b.gep(panel, [self.b.add(self.b.mul(row, _I64(self.width)), _I64(column))])

    def pointer(self, panel: Any, row: Any) -> Any:
        return self.b.bitcast(self.address(panel, row), self.single.as_pointer())

    def load(self, panel: Any, row: Any) -> Any:
        return self.b.load(self.pointer(panel, row), align=4)

    def times(self, vector: Any, number: Any) -> Any:
        one = self.b.insert_element(self.single(ir.Undefined), number, _I64(0))
        everywhere = ir.VectorType(ir.IntType(32), self.width)(None)
        spread = self.b.shuffle_vector(one, one, everywhere)
        return self.b.fmul(vector, spread, flags=("contract",))

    def least(self, a: Any, b: Any) -> Any:
        return self.b.select(self.b.icmp_signed("<", a, b), a, b)

    def add_run(self, first: Any, panel: Any, edges: tuple[Any, ...], start: Any, stop: Any) -> Any:
        b, (indices, weights, last_edge) = self.b, edges
        ahead = _I64(LINES_AHEAD // -(-self.width // 16))

        def source(edge: Any) -> Any:
            return b.zext(b.load(b.gep(indices, [edge])), _I64)

        total = cgutils.alloca_once(b, self.single)
        b.store(first, total)
        with cgutils.for_range(b, stop, start=start) as loop:
            later = source(self.least(b.add(loop.index, ahead), last_edge))
            for column in range(0, self.width, 16):
                emit_prefetch(b, self.address(panel, later, column))
            term = self.load(panel, source(loop.index))
            if weights is not None:
                term = self.times(term, b.load(b.gep(weights, [loop.index])))
            b.store(b.fadd(b.load(total), term, flags=("contract",)), total)
        return b.load(total)

    def add_row(self, first: Any, panel: Any, edges: tuple[Any, ...], start: Any, stop: Any) -> Any:
        b = self.b
        rest = self.least(b.add(start, _I64(RUN)), stop)
        result = cgutils.alloca_once(b, self.single)
        b.store(self.add_run(first, panel, edges, start, rest), result)
        with b.if_then(b.icmp_signed("<", rest, stop)):
            total = cgutils.alloca_once(b, self.double)
            b.store(b.fpext(b.load(result), self.double), total)
            with cgutils.for_range_slice(b, rest, stop, _I64(RUN)) as (at, _):
                end = self.least(b.add(at, _I64(RUN)), stop)
                run = self.add_run(self.single(None), panel, edges, at, end)
                b.store(b.fadd(b.load(total), b.fpext(run, self.double)), total)
            b.store(b.fptrunc(b.load(total), self.single), result)
        return b.load(result)


@instruction
def _update_row(
    typing: Any, tag: Any, out: Any, row: Any, carry: Any, keep: Any, factor: Any,
    panel: Any, indices: Any, weights: Any, start: Any, stop: Any,
) -> Any:  # fmt: skip
    """out[row] = factor * (keep * carry[row] + the weighted sum of panel[indices[start:stop]])."""
    i64, f32 = numba.int64, numba.float32
    signature = numba.void(tag, out, i64, carry, f32, f32, panel, indices, weights, i64, i64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, args[position])

        rows = _Emitter(builder, len(tag) * LANES)
        values = None if weights == numba.none else array(8).data
        edges = (array(7).data, values, builder.sub(array(7).nitems, _I64(1)))
        first = rows.times(rows.load(array(3).data, args[2]), args[4])
        total = rows.add_row(first, array(6).data, edges, args[9], args[10])
        builder.store(rows.times(total, args[5]), rows.pointer(array(1).data, args[2]), align=4)

    return signature, emit


@native
def gather(
    tag: tuple[int, ...],
    out: Float32s,
    carry: Float32s,
    keep: Float32s,
    factor: Float32s,
    panel: Float32s,
    indptr: NDArray[np.int64],
    indices: NDArray[np.integer[Any]],
    weights: Float32s | None,
) -> None:
    """out = factor * (keep * carry + A @ panel), for A in CSR form and one factor a row.

    If `keep` and `factor` are both ONES, `carry` must be `out`.
    """
    one, always = np.float32(1), len(keep) > 0 or len(factor) > 0
    for row in range(len(out)):
        start, stop = indptr[row], indptr[row + 1]
        if always or start < stop:
            kept = keep[row] if len(keep) else one
            scale = factor[row] if len(factor) else one
            _update_row(tag, out, row, carry, kept, scale, panel, indices, weights, start, stop)
