"""What the labels look like: classes, lists of them, or numbers."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.specs.graph import Decimal
from hopline.storage.graphs.description import LabelRecord, LabelType
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest.column_warnings import class_warnings, stand_in_warnings
from hopline.workers.ingest.labels.stored import label_items, label_numbers
from hopline.workers.ingest.nodes import Nodes
from hopline.workers.tables.arrow import from_numpy, to_numpy
from hopline.workers.tables.as_text import matches
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.inference import look_like_tags
from hopline.workers.tables.encoders.lists import WRAPPED, Lists
from hopline.workers.tables.encoders.numbers import Numbers

_COUNTED_CLASSES = 1000
_FEW_CLASSES = 20
_NAME_CHARACTERS = 200
_BINS = 10


@dataclass(frozen=True)
class LabelReport:
    type: LabelType | None
    decimal: Decimal | None
    labelled: int
    warnings: list[str]
    classes: int = 0
    class_counts: dict[str, int] = field(default_factory=dict)
    """Of the largest classes."""
    range: dict[str, float] | None = None

    def record(self) -> LabelRecord:
        names = [*self.class_counts]
        return LabelRecord(
            type=self.type, decimal=self.decimal, classes=self.classes, commonest=names
        )

    def entries(self) -> dict[str, object]:
        """Those of the graph's report."""
        return {
            "label_type": self.type,
            "label_decimal": self.decimal,
            "label_range": self.range,
            "labelled": self.labelled,
            "classes": self.classes,
            "class_counts": self.class_counts,
        }


def report_labels(labels: NDArray[np.int32], nodes: Nodes) -> LabelReport:
    """`labels` are those of the nodes, or of their groups."""
    classes = nodes.classes
    counts = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
    labelled = int(counts.sum())
    if (numbers := _as_quantities(classes, labelled, nodes.decimal)) is not None:
        least, most, length = np.nanmin(numbers), np.nanmax(numbers), numbers.shape[1]
        return LabelReport(
            "number" if length == 1 else "vector",
            nodes.decimal,
            int(counts[~np.isnan(numbers[:, 0])].sum()),
            [*stand_in_warnings(numbers, counts)],
            range={"min": float(least), "max": float(most), "length": length},
        )
    kind: LabelType | None = "category" if len(classes) else None
    if lists := _as_sets(classes):
        coded = pc.dictionary_encode(lists.items)
        classes, kind = coded.dictionary, "tags"
        counts = np.bincount(to_numpy(coded.indices), counts[lists.rows()]).astype(np.int64)
    largest = np.argsort(-counts, kind="stable")[:_COUNTED_CLASSES].tolist()
    named = {classes[place].as_py()[:_NAME_CHARACTERS]: int(counts[place]) for place in largest}
    return LabelReport(kind, nodes.decimal, labelled, [*class_warnings(named)], len(classes), named)


def coarse_labels(labels: NDArray[np.int32], nodes: Nodes) -> NDArray[np.int32]:
    """Some nodes' labels, with numbers in a few ranges so that a column can be seen to follow."""
    given = labels != UNLABELLED
    used, places = np.unique(labels[given], return_inverse=True)
    if len(used) <= _FEW_CLASSES or nodes.classes.nbytes > 64 * len(nodes.classes):
        return labels
    numbers = _as_quantities(nodes.classes.take(from_numpy(used)), len(places), nodes.decimal)
    if numbers is None:
        return labels
    values = numbers[places, 0]
    bins = np.searchsorted(np.nanquantile(values, np.arange(1, _BINS) / _BINS), values)
    coarse = labels.copy()
    coarse[given] = np.where(np.isnan(values), UNLABELLED, bins)
    return coarse


def _as_sets(classes: pa.Array) -> Lists | None:
    listed = matches(classes, rf"[|\x1f]|^$|^[01]([ ,;]+[01])+$|{WRAPPED}").any()
    if not listed and not look_like_tags(classes[:_COUNTED_CLASSES].to_pylist()):
        return None
    try:
        return label_items(classes)
    except BadValueError:
        raise
    except InputError:
        return None  # They may still be the vectors of a regression.


def _as_quantities(classes: pa.Array, labelled: int, decimal: Decimal | None) -> Numbers | None:
    """The labels as numbers, unless they are text, or whole numbers that look like classes."""
    try:
        # Text fails on the first few, at no cost.
        label_numbers(classes[:_FEW_CLASSES], decimal or "point")
        numbers = label_numbers(classes, decimal)
    except BadValueError:
        return None
    if (numbers % 1 > 0).any():
        return numbers if len(classes) > _FEW_CLASSES or numbers.shape[1] > 1 else None
    many = len(classes) > max(min(labelled // 4, _COUNTED_CLASSES), _FEW_CLASSES)
    return numbers if many and numbers.shape[1] == 1 and not np.isnan(numbers).all() else None
