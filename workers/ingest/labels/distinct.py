"""A graph's distinct labels, with each way of reading them worked out once."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline._arrays import Float64s
from hopline.specs.columns import Decimal
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.labels.memory import LabelBytes
from hopline.workers.ingest.labels.stored import label_items, label_numbers
from hopline.workers.tables.arrow import to_numpy


@dataclass(frozen=True)
class LabelSets:
    """Each distinct label as a set of names."""

    names: pa.Array
    codes: NDArray[np.int32]
    """The places in `names` of all the labels' items, end to end."""
    lengths: NDArray[np.int64]

    def owners(self) -> NDArray[np.int64]:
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
