"""The inner loop: sums of rows of a panel, gathered along edges.

A panel is a few columns of X for every node, so that one node's row is whole cache lines and a
running sum stays in vector registers. LLVM splits the vector into whatever the CPU has. A panel
holds float32, or the bits of float16 as uint16. Sums are float32 either way.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from hopline._arrays import AnyArray, Float32s, Int64s, Integers
from hopline._halves import ONE_FOR_EACH, emit_widen
from hopline._native import FAR_LEVEL, emit_prefetch, instruction, native

ONES = ONE_FOR_EACH
"""Stands for a factor of 1 in every row."""
LANES = 8
"""A panel's width is a multiple of this."""
RUN = 128
"""The longest float32 sum. A longer row is summed in runs, and the runs in float64."""
LINES_AHEAD = 128
"""The cache lines that are asked for before they are needed."""

_I64, _HALF_BITS = ir.IntType(64), ir.IntType(16)


def width_tag(width: int) -> tuple[int, ...]:
    """Carries a width in its type, so that numba compiles a kernel for each width."""
    return (0,) * (width // LANES)


class _Panel(NamedTuple):
    data: Any
    half: bool


class _Emitter:
    """LLVM instructions on whole rows of a panel."""

    def __init__(self, context: Any, builder: Any, width: int) -> None:
        self.context, self.b, self.width = context, builder, width
        self.single = ir.VectorType(ir.FloatType(), width)
        self.double = ir.VectorType(ir.DoubleType(), width)

    def address(self, panel: _Panel, row: Any, column: int = 0) -> Any:
        item = self.b.add(self.b.mul(row, _I64(self.width)), _I64(column))
        return self.b.gep(panel.data, [item])

    def pointer(self, panel: _Panel, row: Any) -> Any:
        element = _HALF_BITS if panel.half else ir.FloatType()
        vector = ir.VectorType(element, self.width)
        return self.b.bitcast(self.address(panel, row), vector.as_pointer())

    def load(self, panel: _Panel, row: Any) -> Any:
        values = self.b.load(self.pointer(panel, row), align=2)
        return emit_widen(self.context, self.b, values) if panel.half else values

    def times(self, vector: Any, number: Any) -> Any:
        one = self.b.insert_element(self.single(ir.Undefined), number, _I64(0))
        everywhere = ir.VectorType(ir.IntType(32), self.width)(None)
        spread = self.b.shuffle_vector(one, one, everywhere)
        return self.b.fmul(vector, spread, flags=("contract",))

    def least(self, a: Any, b: Any) -> Any:
        return self.b.select(self.b.icmp_signed("<", a, b), a, b)

    def add_run(
        self, first: Any, panel: _Panel, edges: tuple[Any, ...], start: Any, stop: Any
    ) -> Any:
        b, (indices, weights, last_edge) = self.b, edges
        lines = range(0, self.width, 32 if panel.half else 16)
        ahead = _I64(LINES_AHEAD // len(lines))

        def source(edge: Any) -> Any:
            return b.zext(b.load(b.gep(indices, [edge])), _I64)

        total = cgutils.alloca_once(b, self.single)
        b.store(first, total)
        with cgutils.for_range(b, stop, start=start) as loop:
            later = source(self.least(b.add(loop.index, ahead), last_edge))
            for column in lines:
                emit_prefetch(b, self.address(panel, later, column), FAR_LEVEL)
            term = self.load(panel, source(loop.index))
            if weights is not None:
                term = self.times(term, b.load(b.gep(weights, [loop.index])))
            b.store(b.fadd(b.load(total), term, flags=("contract",)), total)
        return b.load(total)

    def add_row(
        self, first: Any, panel: _Panel, edges: tuple[Any, ...], start: Any, stop: Any
    ) -> Any:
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
    panel: Any, indices: Any, weights: Any, start: Any, stop: Any, scales: Any,
) -> Any:  # fmt: skip
    """out[row] = factor * (keep * carry[row] + the weighted sum of panel[indices[start:stop]]).

    With `scales`, each column is multiplied by its own.
    """
    i64, f32 = numba.int64, numba.float32
    sources = panel, indices, weights, i64, i64
    signature = numba.void(tag, out, i64, carry, f32, f32, *sources, scales)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def array(position: int) -> Any:
            return context.make_array(signature.args[position])(context, builder, args[position])

        def panel_at(position: int) -> _Panel:
            return _Panel(array(position).data, signature.args[position].dtype == numba.uint16)

        rows = _Emitter(context, builder, len(tag) * LANES)
        values = None if weights == numba.none else array(8).data
        edges = (array(7).data, values, builder.sub(array(7).nitems, _I64(1)))
        first = rows.times(rows.load(panel_at(3), args[2]), args[4])
        total = rows.add_row(first, panel_at(6), edges, args[9], args[10])
        total = rows.times(total, args[5])
        if scales != numba.none:
            total = builder.fmul(total, rows.load(panel_at(11), _I64(0)))
        builder.store(total, rows.pointer(panel_at(1), args[2]), align=4)

    return signature, emit


def gather(
    tag: tuple[int, ...],
    out: Float32s,
    carry: AnyArray,
    keep: Float32s,
    factor: Float32s,
    panel: AnyArray,
    indptr: Int64s,
    indices: Integers,
    weights: Float32s | None,
    scales: Float32s | None = None,
) -> None:
    """out = factor * (keep * carry + A @ panel) * scales, for A in CSR form.

    There is a `keep` and a `factor` for each row, and a scale for each column. If `keep` and
    `factor` are both ONES, `carry` must be `out`, and there are no `scales`.
    """
    _gather(tag, out, carry, keep, factor, panel, indptr, indices, weights, scales)


@native
def _gather(
    tag: tuple[int, ...], out: Float32s, carry: AnyArray, keep: Float32s, factor: Float32s,
    panel: AnyArray, indptr: Int64s, indices: Integers,
    weights: Float32s | None, scales: Float32s | None
) -> None:  # fmt: skip
    one, always = np.float32(1), len(keep) > 0 or len(factor) > 0
    for row in range(len(out)):
        start, stop = indptr[row], indptr[row + 1]
        if always or start < stop:
            kept = keep[row] if len(keep) else one
            own = factor[row] if len(factor) else one
            _update_row(
                tag, out, row, carry, kept, own, panel, indices, weights, start, stop, scales
            )
