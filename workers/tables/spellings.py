"""One value in two spellings: `Gold` and `gold`, or `12` and `12.0` as pandas may write it."""

from collections import Counter
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy, without
from hopline.workers.tables.as_text import as_names, matches

_NUMBER = r"^ *([+-]?(\d{1,60}\.?\d{0,60}|\.\d{1,60})(e[+-]?\d{1,3})?|true|false) *$"


class KnownNames:
    """The categories or classes that training saw."""

    def __init__(self, names: list[str], any_case: bool = True) -> None:
        self._names = from_texts(names)
        self._plain = None
        if any_case:
            self._plain = without(_plainly_spelt(self._names, True), matches(self._names, _NUMBER))
        places = np.flatnonzero(matches(self._names, _NUMBER)).tolist()
        numbers = [_number(names[place]) for place in places]
        counts = Counter(numbers)
        self._by_number = {n: at for n, at in zip(numbers, places, strict=True) if counts[n] == 1}

    def places(self, text: pa.Array) -> Int64s:
        """The place of the same text, or else of a name that is it in another spelling, or -1."""
        places = integers(pc.index_in(text, value_set=self._names.cast(text.type)), -1)
        if self._by_number and len(rows := np.flatnonzero(places < 0)):
            rows = rows[matches(text.take(from_numpy(rows)), _NUMBER)]
            coded = pc.dictionary_encode(text.take(from_numpy(rows)))
            found = [self._by_number.get(_number(one), -1) for one in coded.dictionary.to_pylist()]
            places[rows] = np.array(found, np.int64)[to_numpy(coded.indices)]
        if self._plain is not None and len(rows := np.flatnonzero(places < 0)):
            plain = _plainly_spelt(text.take(from_numpy(rows)), True)
            places[rows] = integers(pc.index_in(plain, self._plain, skip_nulls=True), -1)
        return places

    def respell(self, text: pa.Array) -> pa.Array:
        """Each value as training spelt it. One that training didn't see stays as it is."""
        places = self.places(text)
        spelled = self._names.take(from_numpy(places, places < 0))
        return pc.coalesce(spelled, text.cast(spelled.type))


def commoner_spellings(names: pa.Array, counts: Int64s, any_case: bool) -> Int64s:
    """For each of some distinct names, the place of its commonest spelling, trimmed if one is."""
    keys = to_numpy(pc.dictionary_encode(_plainly_spelt(names, any_case).fill_null("")).indices)
    padded = matches(names, r"^\s|\s$")
    order = np.lexsort((-counts, padded, keys))
    return order[keys[order].searchsorted(keys)]


def _plainly_spelt(names: pa.Array, any_case: bool) -> pa.Array:
    """Three zeros after a point may be a thousand."""
    text = pc.replace_substring_regex(as_names(names), r"^([+-]?\d+)\.00?$", r"\1")
    return pc.utf8_lower(pc.replace_substring(text, "\u00a0", " ")) if any_case else text


def _number(text: str) -> Decimal:
    """Exact, since two codes of twenty digits may be one float."""
    return Decimal({"true": 1, "false": 0}.get(text.strip().casefold(), text))
