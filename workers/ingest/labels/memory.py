"""The memory of a graph's distinct labels. If they are lists or numbers, they may be many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from hopline.storage.graphs.graph import ITEM_SEPARATOR
from hopline.workers.ingest.labels.stored import label_numbers
from hopline.workers.tables.arrow import text_buffers
from hopline.workers.tables.bad_values import BadValueError

SAMPLE_MARGIN = 1.2
"""Labels that have not been measured may be so much larger than those that have."""
_SEPARATORS = list(f"{ITEM_SEPARATOR}|,; ".encode())
_JUDGED_LABELS = 20
_SCANNED_BYTES = 1 << 20


@dataclass(frozen=True)
class LabelBytes:
    held: int
    """The text and what a task makes of it, which stay through training."""
    parsing: int
    """The peak while the text is cut into items."""

    @classmethod
    def of(cls, classes: pa.Array) -> Self:
        """The factors are measured ones."""
        text, items = classes.nbytes, _count_items(classes)
        # Numbers are parsed a run at a time, and sets all at once.
        single = items == len(classes)
        per_byte, per_item = (3, 32) if single or _have_fractions(classes) else (7, 50)
        return cls(text + 24 * items, per_byte * text + per_item * items)

    def times(self, scale: float) -> Self:
        """For so many times as many labels."""
        return type(self)(round(self.held * scale), round(self.parsing * scale))


def _count_items(classes: pa.Array) -> int:
    """It errs upwards, as a label may hold a mark that doesn't separate it."""
    text, offsets = text_buffers(classes.cast(pa.large_string()))
    text, marks = text[offsets[0] : offsets[-1]], 0
    for start in range(0, len(text), _SCANNED_BYTES):
        counts = np.bincount(text[start : start + _SCANNED_BYTES], minlength=256)
        marks += int(counts[_SEPARATORS].max())
    return len(classes) + marks


def _have_fractions(classes: pa.Array) -> bool:
    try:
        return bool((label_numbers(classes[:_JUDGED_LABELS], None) % 1 > 0).any())
    except BadValueError:
        return False
