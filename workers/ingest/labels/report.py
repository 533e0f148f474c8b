"""What the labels look like: classes, lists of them, or numbers."""

from dataclasses import dataclass, field, replace

import numpy as np

from hopline._arrays import Float64s, Int32s
from hopline.errors import InputError
from hopline.specs.graph import Decimal
from hopline.storage.graphs.description import LabelRecord, LabelType
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest.labels.distinct import DistinctLabels, LabelSets
from hopline.workers.ingest.labels.stored import label_numbers
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.as_text import matches
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.inference import look_like_tags
from hopline.workers.tables.encoders.lists import WRAPPED

_COUNTED_CLASSES = 1000
_FEW_CLASSES = 20
_NAME_CHARACTERS = 200
_BINS = 10


@dataclass(frozen=True)
class LabelReport:
    type: LabelType | None
    decimal: Decimal | None
    labelled: int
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


def report_labels(labels: Int32s, classes: DistinctLabels) -> LabelReport:
    """`labels` are those of the nodes, or of their groups."""
    counts = np.bincount(labels[labels != UNLABELLED], minlength=len(classes))
    labelled = int(counts.sum())
    if (numbers := _as_quantities(classes, labelled)) is not None:
        least, most, length = np.nanmin(numbers), np.nanmax(numbers), numbers.shape[1]
        return LabelReport(
            "number" if length == 1 else "vector",
            classes.decimal,
            int(counts[~np.isnan(numbers[:, 0])].sum()),
            range={"min": float(least), "max": float(most), "length": length},
        )
    kind: LabelType | None = "category" if len(classes) else None
    names = classes.text
    if sets := _as_sets(classes):
        names, kind = sets.names, "tags"
        counts = np.bincount(sets.codes, counts[sets.owners()]).astype(np.int64)
    largest = np.argsort(-counts, kind="stable")[:_COUNTED_CLASSES].tolist()
    named = {names[place].as_py()[:_NAME_CHARACTERS]: int(counts[place]) for place in largest}
    return LabelReport(kind, classes.decimal, labelled, len(names), named)


def coarse_labels(labels: Int32s, classes: DistinctLabels) -> Int32s:
    """Some nodes' labels, with numbers in a few ranges so that a column can be seen to follow."""
    given = labels != UNLABELLED
    used, places = np.unique(labels[given], return_inverse=True)
    if len(used) <= _FEW_CLASSES or classes.text.nbytes > 64 * len(classes):
        return labels
    numbers = _as_quantities(
        replace(classes, text=classes.text.take(from_numpy(used))), len(places)
    )
    if numbers is None:
        return labels
    values = numbers[places, 0]
    bins = np.searchsorted(np.nanquantile(values, np.arange(1, _BINS) / _BINS), values)
    coarse = labels.copy()
    coarse[given] = np.where(np.isnan(values), UNLABELLED, bins)
    return coarse


def _as_sets(classes: DistinctLabels) -> LabelSets | None:
    listed = matches(classes.text, rf"[|\x1f]|^$|^[01]([ ,;]+[01])+$|{WRAPPED}").any()
    if not listed and not look_like_tags(classes.text[:_COUNTED_CLASSES].to_pylist()):
        return None
    try:
        return classes.sets
    except BadValueError:
        raise
    except InputError:
        return None  # They may still be the vectors of a regression.


def _as_quantities(classes: DistinctLabels, labelled: int) -> Float64s | None:
    """The labels as numbers, unless they are text, or whole numbers that look like classes."""
    try:
        # Text fails on the first few, at no cost.
        label_numbers(classes.text[:_FEW_CLASSES], classes.decimal or "point")
        numbers = classes.numbers
    except BadValueError:
        return None
    if (numbers % 1 > 0).any():
        return numbers if len(classes) > _FEW_CLASSES or numbers.shape[1] > 1 else None
    many = len(classes) > max(min(labelled // 4, _COUNTED_CLASSES), _FEW_CLASSES)
    return numbers if many and numbers.shape[1] == 1 and not np.isnan(numbers).all() else None
