"""One value in two spellings: `12` and `12.0`, as pandas writes it once a value is missing."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s
from hopline.workers.tables.arrow import from_numpy, from_texts, integers, to_numpy
from hopline.workers.tables.as_text import matches

_NUMBER = r"^ *([+-]?(\d{1,60}\.?\d{0,60}|\.\d{1,60})(e[+-]?\d{1,3})?|true|false) *$"


class KnownNames:
    """The categories or classes that training saw."""

    def __init__(self, names: list[str]) -> None:
        self._names = from_texts(names)
        places = np.flatnonzero(matches(self._names, _NUMBER)).tolist()
        numbers = [_number(names[place]) for place in places]
        counts = Counter(numbers)
        self._by_number = {n: at for n, at in zip(numbers, places, strict=True) if counts[n] == 1}

    def places(self, text: pa.Array) -> Int64s:
        """The place of the same text, or else of the one name that is numerically equal, or -1."""
        places = integers(pc.index_in(text, value_set=self._names.cast(text.type)), -1)
        if self._by_number and len(rows := np.flatnonzero(places < 0)):
            rows = rows[matches(text.take(from_numpy(rows)), _NUMBER)]
            coded = pc.dictionary_encode(text.take(from_numpy(rows)))
            found = [self._by_number.get(_number(one), -1) for one in coded.dictionary.to_pylist()]
            places[rows] = np.array(found, np.int64)[to_numpy(coded.indices)]
        return places

    def respell(self, text: pa.Array) -> pa.Array:
        """Each value as training spelt it. One that training didn't see stays as it is."""
        places = self.places(text)
        spelled = self._names.take(from_numpy(places, places < 0))
        return pc.coalesce(spelled, text.cast(spelled.type))


def equal_numbers(names: Iterable[str]) -> tuple[str, str] | None:
    """Two of the names that spell one number."""
    text, seen = from_texts([*names]), dict[Decimal, str]()
    for name in text.filter(from_numpy(matches(text, _NUMBER))).to_pylist():
        if (first := seen.setdefault(_number(name), name)) != name:
            return first, name
    return None


def _number(text: str) -> Decimal:
    """Exact, since two codes of twenty digits may be one float."""
    return Decimal({"true": 1, "false": 0}.get(text.strip().casefold(), text))
