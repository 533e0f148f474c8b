"""Arrow arrays to and from numpy, and their nulls and types.

`pa.array`, `pa.scalar` and `Array.to_numpy` import pandas where it is installed, which takes longer
than all the rest of a small ingest. The conversions here go through the buffers instead.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import AnyArray, Float64s, Int64s, Mask

_DTYPES = {pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code) for code in "bhilBHILefd"}


def to_numpy(values: pa.Array) -> AnyArray:
    """A view of numbers. What stands in the place of a null is undefined."""
    data, start = (values.buffers()[1], values.offset) if len(values) else (b"", 0)
    if pa.types.is_boolean(values.type):
        stop = start % 8 + len(values)
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[start // 8 :], None, stop, "little")
        return bits[start % 8 :].view(np.bool_)
    dtype = _DTYPES[values.type.id]
    return np.frombuffer(data, dtype, len(values), start * dtype.itemsize)


def from_numpy(values: AnyArray, missing: Mask | None = None) -> pa.Array:
    valid = None if missing is None else pa.py_buffer(np.packbits(~missing, bitorder="little"))
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    buffers = [valid, pa.py_buffer(np.ascontiguousarray(data))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def from_texts(texts: list[str]) -> pa.Array:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)])
    buffers = map(pa.py_buffer, (offsets, b"".join(encoded)))
    return pa.LargeStringArray.from_buffers(len(texts), *buffers)


def holds(truth: pa.Array) -> Mask:
    """Where a test gave true, and neither false nor null."""
    held: Mask = to_numpy(truth) & ~nulls(truth)
    return held


def nulls(values: pa.Array) -> Mask:
    return to_numpy(values.is_null()) if values.null_count else np.zeros(len(values), np.bool_)


def integers(values: pa.Array, default: int) -> Int64s:
    """With `default` in the place of each null."""
    return np.where(nulls(values), default, to_numpy(values.cast(pa.int64())))


def floats(values: pa.Array) -> Float64s:
    """With NaN in the place of each null."""
    return np.where(nulls(values), np.nan, to_numpy(values.cast(pa.float64(), safe=False)))


def changed_where(values: pa.Array, mask: Mask, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """With what `change` makes of the values where `mask` is set. It sees no others."""
    if not mask.any():
        return values
    return pc.replace_with_mask(values, chosen := from_numpy(mask), change(values.filter(chosen)))


def without(values: pa.Array, dropped: Mask) -> pa.Array:
    """The same array with nulls where `dropped` is set."""
    return values.take(from_numpy(np.arange(len(values)), dropped)) if dropped.any() else values


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain(values: pa.Array) -> pa.Array:
    """Without the wrappers that change how values are stored and not what they are."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if values.type == pa.binary(16):
        values = pa.ExtensionArray.from_storage(pa.uuid(), values)
    if isinstance(values, pa.ExtensionArray):
        if values.type == pa.uuid():
            return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
        values = values.storage
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values
