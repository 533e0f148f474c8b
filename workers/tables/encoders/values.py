"""Arrow arrays of any type as text or as numpy, and the error for a value that can't be read."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline._native import frozen
from hopline.errors import InputError

Mask = NDArray[np.bool_]

_DTYPES = {pa.from_numpy_dtype(np.dtype(code)).id: np.dtype(code) for code in "bhilBHILefd"}


class BadValueError(InputError):
    """Whoever knows where the array came from adds the file, the row and the node."""

    def __init__(self, position: int, reason: str, column: str | None = None) -> None:
        super().__init__(position, reason, column)
        self.position, self.reason, self.column = position, reason, column

    def __str__(self) -> str:
        return f"Column {quote(self.column)}: {self.reason}" if self.column else self.reason


def refuse(values: pa.Array, bad: Mask, reason: str) -> None:
    """Raise for the first bad value, if there is one. `reason` follows the value."""
    if bad.any():
        position = int(bad.argmax())
        raise BadValueError(position, f"{quote(values[position].as_py())} {reason}")


def quote(value: object) -> str:
    text = "" if value is None else str(value)
    return repr(text if len(text) <= 80 else text[:77] + "...")


# pa.array, pa.scalar and to_numpy import pandas where it is installed, which takes longer than
# all the rest of a small ingest. These three go through the buffers.


def to_numpy(values: pa.Array) -> NDArray[Any]:
    """A view of numbers. What stands in the place of a null is undefined."""
    data, start = (values.buffers()[1], values.offset) if len(values) else (b"", 0)
    if pa.types.is_boolean(values.type):
        stop = start % 8 + len(values)
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[start // 8 :], None, stop, "little")
        return bits[start % 8 :].view(np.bool_)
    dtype = _DTYPES[values.type.id]
    return np.frombuffer(data, dtype, len(values), start * dtype.itemsize)


def from_numpy(values: NDArray[Any], missing: Mask | None = None) -> pa.Array:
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


def integers(values: pa.Array, default: int) -> NDArray[np.int64]:
    """With `default` in the place of each null."""
    return np.where(nulls(values), default, to_numpy(values.cast(pa.int64())))


def without(values: pa.Array, dropped: Mask) -> pa.Array:
    """The same array with nulls where `dropped` is set."""
    return values.take(from_numpy(np.arange(len(values)), dropped)) if dropped.any() else values


def matches(text: pa.Array, pattern: str) -> Mask:
    return holds(pc.match_substring_regex(text, pattern, ignore_case=True))


def is_among(text: pa.Array, choices: list[str]) -> Mask:
    return holds(pc.is_in(text, value_set=from_texts(choices).cast(text.type)))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def plain(values: pa.Array) -> pa.Array:
    """Without the wrappers that change how values are stored and not what they are."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if isinstance(values, pa.ExtensionArray):
        if values.type == pa.uuid():
            return pa.array([value and str(value) for value in values.to_pylist()], pa.string())
        values = values.storage
    return values.cast(pa.large_string()) if values.type == pa.string_view() else values


def as_text(values: pa.Array) -> pa.Array:
    """Large strings, null where a value is missing or empty. 1.0 is "1", and a list is "a|b"."""
    if pa.types.is_floating(values.type):
        return _floats_as_text(values)
    if pa.types.is_decimal(values.type) and values.type.scale > 0:
        values = pc.replace_substring_regex(values.cast(pa.string()), r"\.?0*$", "")
    try:
        if is_list(values.type):
            values = pc.binary_join(
                values.cast(pa.large_list(pa.large_string())), from_texts(["|"])[0]
            )
        text = values.cast(pa.large_string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise BadValueError(0, f"values of type {values.type} can't be read as text.") from None
    return without(text, to_numpy(pc.binary_length(text)) == 0)


def as_names(values: pa.Array) -> pa.Array:
    """As `as_text`, but trimmed, and with one spelling for each accented letter."""
    text = pc.utf8_trim_whitespace(as_text(values))
    foreign = pc.invert(pc.string_is_ascii(text))
    if foreign.true_count:
        text = pc.replace_with_mask(text, foreign, pc.utf8_normalize(text.filter(foreign), "NFC"))
    return as_text(text)


def as_ids(values: pa.Array) -> pa.Array:
    """Text without nulls. A missing id is empty, which no node's is."""
    if pa.types.is_floating(values.type):
        numbers = to_numpy(values)
        inexact = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
        reason = "is a float too large to be an exact id. Export ids as integers or text."
        refuse(values, inexact & ~nulls(values), reason)
    text = values if is_text(values.type) else as_text(values)
    return text.fill_null("") if text.null_count else text


def _floats_as_text(values: pa.Array) -> pa.Array:
    numbers = to_numpy(values)
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < np.float64(2**63))
    digits = from_numpy(np.where(whole, numbers, 0).astype(np.int64)).cast(pa.large_string())
    text = pc.if_else(from_numpy(whole), digits, values.cast(pa.large_string()))
    return without(text, nulls(values) | np.isnan(numbers))


def text_buffers(text: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The bytes of large strings, and where each starts."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64, len(text) + 1, 8 * text.offset)
    return frozen(np.frombuffer(data or b"", np.uint8)), frozen(starts)


def marked_null(values: pa.Array, marks: list[str]) -> pa.Array:
    """With nulls in place of the values that `--null` names."""
    if not marks or pa.types.is_nested(values.type):
        return values
    return without(values, is_among(as_text(values), marks))
