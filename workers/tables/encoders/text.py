"""Columns of free text, as hashed words."""

from collections import Counter
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float32s, Int64s, Mask, UInt8s
from hopline._native import native
from hopline.storage.arrays.ids import text_and_offsets
from hopline.workers.tables.arrow import from_numpy, nulls
from hopline.workers.tables.as_text import as_names
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.counting import hash_text

_NAMING_ROWS, _NAMING_WORDS = 2000, 1 << 16


class TextEncoder(Encoder):
    """Which buckets a value's words fall in, scaled to length 1."""

    type: Literal["text"] = "text"
    examples: list[str]
    """For each bucket, a common word of it. It only names the feature."""

    @classmethod
    def fit(cls, column: Column) -> Self:
        examples = [""] * column.width_limit(64, 512)
        for words in column.map(lambda values: _words(as_names(values[:_NAMING_ROWS]))[0]):
            first = words[:_NAMING_WORDS]
            buckets = (hash_text(first) % np.uint64(len(examples))).tolist()
            counts = Counter(zip(buckets, first.to_pylist(), strict=True))
            for (bucket, word), _ in counts.most_common():
                examples[bucket] = examples[bucket] or word[:40]
            if len(first):
                break
        absent = sum(column.map(lambda values: int(as_names(values).null_count)))
        missing = column.examples - column.rows + absent
        return cls(column=column.name, examples=examples, missing=missing)

    def value_names(self) -> list[str]:
        return [f"{self.column}~{word or f'#{at}'}" for at, word in enumerate(self.examples)]

    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        text = as_names(values)
        words, rows = _words(text)
        out[:] = 0
        out[rows, hash_text(words) % np.uint64(len(self.examples))] = 1
        out /= np.sqrt(np.maximum(out.sum(1, keepdims=True), 1))
        return nulls(text)


def _words(text: pa.Array) -> tuple[pa.Array, Int64s]:
    """The runs of letters and digits, in lower case, and the row of each."""
    text = pc.utf8_lower(text)
    foreign = pc.invert(pc.string_is_ascii(text))
    if foreign.true_count:
        spaced = pc.replace_substring_regex(text.filter(foreign), r"[^\pL\pN\pM]+", " ")
        # These scripts put no spaces between words, so each character stands for one.
        spaced = pc.replace_substring_regex(spaced, r"[\p{Han}\p{Hiragana}\p{Katakana}]", r" \0 ")
        text = pc.replace_with_mask(text, foreign, spaced)
    letters, offsets, rows = _cut(*text_and_offsets(text), nulls(text))
    buffers = (from_numpy(array).buffers()[1] for array in (offsets, letters))
    return pa.LargeStringArray.from_buffers(len(rows), *buffers), rows


@native
def _cut(text: UInt8s, starts: Int64s, missing: Mask) -> tuple[UInt8s, Int64s, Int64s]:
    letters = np.empty(starts[-1] - starts[0], np.uint8)
    rows = np.empty(len(letters) // 2 + len(starts), np.int64)
    offsets = np.empty(len(rows) + 1, np.int64)
    size = words = 0
    for row in range(len(missing)):
        inside = False
        for at in range(starts[row], starts[row] if missing[row] else starts[row + 1]):
            byte = text[at]
            letter = byte >= 128 or 97 <= byte <= 122 or 48 <= byte <= 57
            if letter and not inside:
                offsets[words], rows[words] = size, row
                words += 1
            if letter:
                letters[size] = byte
                size += 1
            inside = letter
    offsets[words] = size
    return letters[:size], offsets[: words + 1], rows[:words]
