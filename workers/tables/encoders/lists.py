"""Values that hold several items: real lists, and text such as `[1, 2]` or `a|b`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hopline.specs.columns import MAX_FEATURES
from hopline.workers.tables.arrow import Mask, integers, is_list, nulls, plain, without
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.bad_values import BadValueError

BRACKETED = r"(?s)^\[.*\]$"


@dataclass(frozen=True)
class Lists:
    items: pa.Array
    """The items of all the rows, end to end."""
    lengths: NDArray[np.int64]
    missing: Mask

    def rows(self) -> NDArray[np.int64]:
        """The row of each item."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def row_of(self, item: int) -> int:
        return int(np.searchsorted(self.lengths.cumsum(), item, "right"))


def as_lists(values: pa.Array, *, spaced: bool = False) -> Lists:
    """Text is cut at each `|`, or inside brackets at commas. `spaced` cuts at any separator."""
    if not is_list(values.type):
        values = _split(as_text(values), spaced)
    lengths = integers(pc.list_value_length(values), 0)
    if lengths.max(initial=0) > MAX_FEATURES:
        raise BadValueError(
            int(lengths.argmax()),
            f"a list of {lengths.max():,} values is past the limit of {MAX_FEATURES:,}. "
            "Shorten it, or leave the column out with --ignore-column.",
        )
    return Lists(plain(values.flatten()), lengths, nulls(values))


def _split(text: pa.Array, spaced: bool) -> pa.Array:
    bracketed = matches(text, BRACKETED)
    if not spaced and not bracketed.any():
        return pc.split_pattern(text, "|")
    inner = pc.utf8_trim(text, "[] \n")
    if spaced or not matches(inner, r"[,'\"|]").any():
        for separator in ",;|":
            inner = pc.replace_substring(inner, separator, " ")
        inner = pc.ascii_trim_whitespace(inner)
        return pc.ascii_split_whitespace(without(inner, matches(inner, "^$") & spaced))
    # A quoted item may hold commas, so each item is matched whole and marked off.
    item = r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,|]+))\s*[,|]?"""
    return pc.split_pattern(pc.replace_substring_regex(inner, item, "\\1\\2\\3\x1f"), "\x1f")
