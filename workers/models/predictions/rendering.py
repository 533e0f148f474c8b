"""Predictions as JSON. A batch has too many probabilities to make a Python object of each.

No JSON library writes an array's rows as objects. With a dictionary for each row, orjson makes a
request for 1,000 nodes of 41 classes three times as slow, and with its text spliced, twice.
"""

from typing import Any

import numba
import numpy as np
from pydantic_core import to_json

from hopline._arrays import Float32s, Int64s, UInt8s
from hopline._native import inlined, instruction, native

Piece = tuple[int, int]
"""Up to eight bytes of text in a word, and how many count."""

_NUMBER_BYTES = 24
"""The longest number, and what its last word overshoots."""
_USUAL_NUMBER_BYTES = 12
_POWERS = 10.0 ** np.arange(56)
_QUOTE, _BACKSLASH, _OPEN, _CLOSE, _COMMA, _ZERO = b'"\\[],0'
_FRACTION, _EXPONENT = (int.from_bytes(text, "little") for text in (b"0.0000", b"e-"))
_MYRIAD = np.uint64(10_000)
_FOUR_DIGITS = np.frombuffer(b"%04d" * 10_000 % (*range(10_000),), "<i4").copy()


class RecordWriter:
    """Writes each node's answer, its probability, and the probability of each output."""

    def __init__(self, field: str, names: list[str]) -> None:
        first, *others = (to_json(name) + b":" for name in names)
        keys = [b'{"node":', b',"%s":' % field.encode(), b',"probability":']
        keys += [b',"probabilities":{' + first, *(b"," + key for key in others), b"}},"]
        self._keys = np.frombuffer(b"".join(key + bytes(-len(key) % 8) for key in keys), np.int64)
        self._sizes = np.array([*map(len, keys)], np.int64)
        self.node_bytes = sum(map(len, keys)) + _USUAL_NUMBER_BYTES * len(names)

    def write(
        self, nodes: list[str], answers: list[Any], chosen: Float32s, values: Float32s
    ) -> Any:
        """The items of a JSON list, as an array of bytes."""
        return _records(to_json(nodes), to_json(answers), values, chosen, self._keys, self._sizes)


@instruction
def _store_word(typing: Any, text: Any, start: Any, word: Any) -> Any:
    """Eight bytes at once, little-endian."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(context.make_array(text)(context, builder, args[0]).data, [args[1]])
        builder.store(args[2], builder.bitcast(address, args[2].type.as_pointer()), align=1)

    return numba.void(text, numba.int64, numba.int64), emit


@native
def _records(
    nodes: bytes, answers: bytes, values: Float32s, chosen: Float32s, keys: Int64s, sizes: Int64s
) -> UInt8s:
    """A JSON list with an object for each row of `values`, and each item of two JSON lists.

    `keys` has the text that goes before each of an object's values and after the last, each padded
    to whole words. `sizes` has their bytes.
    """
    each = 8 * len(keys) + _NUMBER_BYTES * len(sizes)
    out = np.empty(len(nodes) + len(answers) + each * len(values), np.uint8)
    at, node, answer = 0, 1, 1
    for row in range(len(values)):
        word = 0
        for key in range(len(sizes)):
            for offset in range(0, sizes[key], 8):
                _store_word(out, at + offset, keys[word])
                word += 1
            at += sizes[key]
            if key == 0:
                node, at = _copy_item(nodes, node, out, at)
            elif key == 1:
                answer, at = _copy_item(answers, answer, out, at)
            elif key < len(sizes) - 1:
                head, digits, tail = _spell(values[row, key - 3] if key > 2 else chosen[row])
                _store_word(out, at, head[0])
                _store_word(out, at + head[1], digits[0])
                _store_word(out, at + head[1] + digits[1], tail[0])
                at += head[1] + digits[1] + tail[1]
    return out[: max(at - 1, 0)]


@native
def _copy_item(items: bytes, start: int, out: UInt8s, at: int) -> tuple[int, int]:
    """Copy the item at `start` of a JSON list of texts or lists. Gives both next places."""
    depth, quoted, escaped = 0, False, False
    while True:
        byte, start = items[start], start + 1
        if not quoted:
            if depth == 0 and byte in (_COMMA, _CLOSE):
                return start, at
            depth += (byte == _OPEN) - (byte == _CLOSE)
        quoted ^= byte == _QUOTE and not escaped
        escaped = byte == _BACKSLASH and not escaped
        out[at] = byte
        at += 1


@inlined
def _spell(value: float) -> tuple[Piece, Piece, Piece]:
    """A number from 0 to 1, to the nine digits that tell any two float32 apart."""
    if not 0 < value < 1:
        return (_FRACTION + (value >= 1), 3), (0, 0), (0, 0)
    # The binary exponent gives the zeros after the point, or one too few.
    zeros = ((1022 - (np.float64(value).view(np.int64) >> 52)) * 78913) >> 18
    zeros += value * _POWERS[zeros + 9] < 99_999_999.5
    whole = np.uint64(value * _POWERS[zeros + 9] + 0.5)  # unsigned, which divides faster
    upper = whole // _MYRIAD
    first, size = int(np.int64(upper // _MYRIAD)), 8
    digits = _FOUR_DIGITS[upper % _MYRIAD] | _FOUR_DIGITS[whole % _MYRIAD] << 32
    while size > (zeros > 3) and (digits >> 8 * (size - 1)) & 0xFF == _ZERO:
        size -= 1
    if zeros <= 3:
        return (_FRACTION + (first << 8 * (2 + zeros)), 3 + zeros), (digits, size), (0, 0)
    exponent = _EXPONENT | _FOUR_DIGITS[zeros + 1] >> 16 << 16
    return (_FRACTION + first, 2), (digits, size), (exponent, 4)
