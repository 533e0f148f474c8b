"""The names of NumPy's array types, one for each, and the slices in which long arrays are read."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]
Int8s = NDArray[np.int8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Integers = NDArray[np.integer[Any]]
UInt8s = NDArray[np.uint8]
UInt64s = NDArray[np.uint64]
UnsignedIntegers = NDArray[np.unsignedinteger[Any]]
Mask = NDArray[np.bool_]
AnyArray = NDArray[Any]


T = TypeVar("T")

SLICE_VALUES = 1 << 20


def slices(rows: int, step: int = SLICE_VALUES) -> Iterator[slice]:
    """For a pass that holds only so many rows at a time."""
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def row_slices(rows: int, width: int) -> Iterator[slice]:
    """As `slices`, for rows of so many values each."""
    return slices(rows, max(SLICE_VALUES // max(width, 1), 1))


def in_groups(parts: Iterable[T], size_of: Callable[[T], int], enough: int) -> Iterator[list[T]]:
    """Consecutive parts, up to the one with which a group is large `enough`."""
    group, size = [], 0
    for part in parts:
        group.append(part)
        if (size := size + size_of(part)) >= enough:
            yield group
            group, size = [], 0
    if group:
        yield group
