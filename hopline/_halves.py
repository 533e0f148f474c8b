"""float16 in compiled code. numba has no such type, so an array of them is passed as its bits."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from hopline._arrays import AnyArray, Float32s
from hopline._native import frozen, instruction, native

HalfBits = NDArray[np.uint16]
ONE_FOR_EACH = frozen(np.empty(0, np.float32))
"""Stands for a factor of 1 in every row."""
_INFINITY, _NAN = 0x7C00, 0x7E00
_EXPONENT_SHIFT = 2.0**112
"""Between float16 and a float32 that has the same bits in its exponent."""


def _has_instructions(context: Any) -> bool:
    """Without them, LLVM calls routines of a C runtime, which numba doesn't link."""
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith(("aarch64", "arm64")) or "+f16c" in features.split(",")


def _like(value: Any, element: Any) -> Any:
    """The type of as many `element`s as `value` has: one, or a vector."""
    vector = isinstance(value.type, ir.VectorType)
    return ir.VectorType(element, value.type.count) if vector else element


def emit_widen(context: Any, b: Any, bits: Any) -> Any:
    single, word = _like(bits, ir.FloatType()), _like(bits, ir.IntType(32))
    if _has_instructions(context):
        return b.fpext(b.bitcast(bits, _like(bits, ir.HalfType())), single)
    moved = b.and_(b.shl(b.sext(bits, word), word(13)), word(0x8FFFE000))
    finite = b.fmul(b.bitcast(moved, single), single(_EXPONENT_SHIFT))
    is_finite = b.icmp_unsigned("!=", b.and_(bits, bits.type(_INFINITY)), bits.type(_INFINITY))
    return b.select(is_finite, finite, b.bitcast(b.or_(moved, word(0x7F800000)), single))


def _emit_narrow(context: Any, b: Any, values: Any) -> Any:
    """To the nearest, and a tie to the even one."""
    short, word = _like(values, ir.IntType(16)), _like(values, ir.IntType(32))
    if _has_instructions(context):
        return b.bitcast(b.fptrunc(values, _like(values, ir.HalfType())), short)
    bits = b.bitcast(b.fmul(values, values.type(1 / _EXPONENT_SHIFT)), word)
    odd = b.and_(b.lshr(bits, word(13)), word(1))
    magnitude = b.lshr(b.add(b.add(b.and_(bits, word(0x7FFFFFFF)), word(0xFFF)), odd), word(13))
    is_finite = b.icmp_unsigned("<", magnitude, word(_INFINITY))
    beyond = b.select(b.fcmp_unordered("uno", values, values), word(_NAN), word(_INFINITY))
    magnitude = b.select(is_finite, magnitude, beyond)
    return b.trunc(b.or_(magnitude, b.and_(b.lshr(bits, word(16)), word(0x8000))), short)


def for_native(values: AnyArray) -> AnyArray:
    return values.view(np.uint16) if values.dtype == np.float16 else values


@instruction
def widened(typing: Any, value: Any) -> Any:
    """`widened(array[item])` is a float32, whether the array holds those or the bits of float16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_widen(context, builder, args[0]) if value == numba.uint16 else args[0]

    return numba.float32(value), emit


@instruction
def suited_to(typing: Any, array: Any, value: Any) -> Any:
    """`suited_to(array, value)` is a float32 as either kind of array holds it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_narrow(context, builder, args[1]) if array.dtype == numba.uint16 else args[1]

    return array.dtype(array, numba.float32), emit


@instruction
def _magnitude_bits(typing: Any, value: Any) -> Any:
    """As integers they are in order, with infinity and then NaN at the top."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.and_(builder.bitcast(args[0], ir.IntType(32)), ir.IntType(32)(0x7FFFFFFF))

    return numba.int32(numba.float32), emit


def scales_below(peaks: Float32s, bits: int) -> Float32s:
    """The powers of two that `peaks` are divided by to come just under 2**bits."""
    return np.asarray(np.ldexp(np.float32(1), (np.frexp(peaks)[1] - bits).clip(min=-126)))


@native
def column_peaks(values: Float32s, by_row: Float32s) -> Float32s:
    """The largest magnitude of each column of by_row[:, None] * values. A NaN is the largest."""
    peaks = np.zeros(values.shape[1], np.int32)
    for row in range(len(values)):
        factor = by_row[row] if len(by_row) else np.float32(1)
        for column in range(len(peaks)):
            peaks[column] = max(peaks[column], _magnitude_bits(values[row, column] * factor))
    return peaks.view(np.float32)


@native
def narrow_rows(bits: HalfBits, values: Float32s, by_row: Float32s, by_column: Float32s) -> None:
    """bits = by_row[:, None] * values * by_column."""
    for row in range(len(values)):
        factor = by_row[row] if len(by_row) else np.float32(1)
        for column in range(values.shape[1]):
            bits[row, column] = suited_to(bits, values[row, column] * factor * by_column[column])


@native
def widen_rows(values: Float32s, first: int, bits: HalfBits, by_column: Float32s) -> None:
    """values[:, first:] = bits * by_column, for as many rows and columns as `values` has."""
    columns = np.uint64(min(bits.shape[1], values.shape[1] - first))
    for row in range(len(values)):
        for column in range(columns):
            values[row, np.uint64(first) + column] = widened(bits[row, column]) * by_column[column]
