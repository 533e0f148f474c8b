"""A graph's distinct labels, with each way of reading them worked out once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int32s, Int64s
from hopline.specs.columns import Decimal
from hopline.storage.arrays.ids import text_and_offsets
from hopline.storage.graphs.graph import ITEM_SEPARATOR, Graph
from hopline.workers.ingest.labels.stored import label_items, label_numbers
from hopline.workers.tables.arrow import to_numpy
from hopline.workers.tables.bad_values import BadValueError

SAMPLE_MARGIN = 1.2
"""Labels that have not been measured may be so much larger than those that have."""
_SEPARATORS = list(f"{ITEM_SEPARATOR}|,; ".encode())
_JUDGED_LABELS = 20
_SCANNED_BYTES = 1 << 20


@dataclass(frozen=True)
class LabelBytes:
    """The memory of distinct labels. If they are lists or numbers, they may be many."""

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


@dataclass(frozen=True)
class LabelSets:
    """Each distinct label as a set of names."""

    names: pa.Array
    codes: Int32s
    """The places in `names` of all the labels' items, end to end."""
    lengths: Int64s

    def owners(self) -> Int64s:
        """The label that each item belongs to."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


@dataclass(frozen=True, eq=False)
class DistinctLabels:
    text: pa.Array
    """Sorted. A node's label is a place in it."""
    decimal: Decimal | None = None
    """The decimal mark of their file, where that is known."""

    def __len__(self) -> int:
        return len(self.text)

    @property
    def nbytes(self) -> int:
        """The text, and those of its readings that are worked out so far."""
        held = [self.text]
        held += [self.numbers] if "numbers" in vars(self) else []
        held += vars(self.sets).values() if "sets" in vars(self) else []
        return sum(part.nbytes for part in held)

    @cached_property
    def sizes(self) -> LabelBytes:
        return LabelBytes.of(self.text)

    @cached_property
    def numbers(self) -> Float64s:
        """As `label_numbers` gives them. Stages share the array, so it is read-only."""
        numbers = label_numbers(self.text, self.decimal)
        numbers.flags.writeable = False
        return numbers

    @cached_property
    def sets(self) -> LabelSets:
        return self.sets_for(None)

    def sets_for(self, known: list[str] | None) -> LabelSets:
        """Read anew, with the names spelled as a model's `known` labels are."""
        lists = label_items(self.text, known)
        coded = pc.dictionary_encode(lists.items)
        return LabelSets(coded.dictionary, to_numpy(coded.indices), lists.lengths)


_in_use: WeakValueDictionary[str, DistinctLabels] = WeakValueDictionary()


def distinct_labels(graph: Graph) -> DistinctLabels:
    """The same record for as long as any stage holds it."""
    text, decimal = graph.class_array(), graph.manifest.labels.decimal
    labels = _in_use.get(graph.manifest.data)
    if labels is None or labels.decimal != decimal or not labels.text.equals(text):
        labels = _in_use[graph.manifest.data] = DistinctLabels(text, decimal)
    return labels


def _count_items(classes: pa.Array) -> int:
    """It errs upwards, as a label may hold a mark that doesn't separate it."""
    text, offsets = text_and_offsets(classes.cast(pa.large_string()))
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
