"""Labels such as `NA` or -999, which may mean that there is none. The user has to say."""

import re
import shlex

import numpy as np

from hopline._arrays import Int32s
from hopline.errors import InputError
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.ingest.labels.report import report_labels
from hopline.workers.ingest.roles import InputTable
from hopline.workers.tables.as_text import matches
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.numbers import MISSING_WORDS

_WORD = (
    rf"^\s*({'|'.join(map(re.escape, filter(None, MISSING_WORDS)))}|[(\[<]?("
    r"unk|unknown|unlabell?ed|unassigned|undefined|missing|tbd|nil|\?+|--+"
    r"|(no|not)[ _-]?(label|labell?ed|set|available|known))[)>\]]?)\.?\s*$"
)
_FAR_NUMBER = r"^\s*(-100|-99+|999+)(\.0*)?\s*$"
_NEAR_NUMBER = r"^\s*-[19](\.0*)?\s*$"


def refuse_stand_ins(own: InputTable, labels: Int32s, classes: DistinctLabels) -> None:
    """Newer rows for a model may be too few to show that a -1 is out of place."""
    column = own.keys["label"]
    if own.keeps(column):
        return
    numbers = _FAR_NUMBER + (f"|{_NEAR_NUMBER}" if own.rules.known is None else "")
    is_word = matches(classes.text, _WORD)
    for place in np.flatnonzero(is_word | matches(classes.text, numbers)):
        name = classes.text[place].as_py()
        if _stands_in(name, bool(is_word[place]), labels, classes):
            raise InputError(
                f"{np.count_nonzero(labels == place):,} labels are {quote(name)}. If that means no "
                f"label, give {shlex.quote(f'--no-label={name}')}. If it is a label like the "
                f"others, give --keep-column {shlex.quote(column[:80])}."
            )


def _stands_in(name: str, is_word: bool, labels: Int32s, classes: DistinctLabels) -> bool:
    try:
        values = classes.numbers[:, 0]
    except InputError:
        return True  # the others are names
    if is_word:  # among quantities, it is read as missing
        return report_labels(labels, classes).type == "category" and not (values % 1 > 0).any()
    number = float(name)
    others = values[(values != number) & ~np.isnan(values)]
    if not len(others) or (number == -1 and (others == 1).all()):  # the classes are -1 and 1
        return False
    return bool(abs(number) > 5 * np.abs(others).max() or number < 0 <= others.min())
