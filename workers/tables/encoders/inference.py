"""The type of a column, judged on all its values so that the order of the rows can't matter."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s, Mask
from hopline.specs.columns import ColumnType
from hopline.workers.tables.arrow import (
    from_numpy,
    holds,
    integers,
    is_list,
    is_text,
    nulls,
    to_numpy,
)
from hopline.workers.tables.as_text import as_text, contains, is_among, matches
from hopline.workers.tables.bad_values import BadValueError
from hopline.workers.tables.encoders.base import Column
from hopline.workers.tables.encoders.counting import count_values
from hopline.workers.tables.encoders.dates import DATE_LIKE, is_dated
from hopline.workers.tables.encoders.lists import WRAPPED
from hopline.workers.tables.encoders.numbers import (
    FALSE,
    TRUE,
    is_numeric,
    parse_numbers,
    plain_numbers,
    present_text,
)
from hopline.workers.tables.encoders.vectors import as_vectors

MOSTLY = 0.5
"""A column with more than this share of numbers, or of dates, is of that type. The rest is then
refused, where reading all as categories would hide a typing error."""

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_AMOUNT = r"^[-(]?(\p{Sc} ?-?\d[\d., ]*|\d[\d., ]*[\pZ]?(\p{Sc}|%))\)?$"
_SERIES = rf"^{_NUMBER}(( *[;|,] *| +){_NUMBER})+$"
_WHOLE_SERIES = r"^-?(0|[1-9]\d*)(( *[;,] *| +)-?(0|[1-9]\d*))*$"
_SHORTENED = r"^[-+\d.e,; ]*\d[,; ]+(\.\.\.|…)[,; ]+[-+\d][-+\d.e,; ]*$"
_INTERVAL = r"^(\([^,]+, [^,]+\]|\[[^,]+, [^,]+\))$"
"""As `pandas.cut` names its bins."""
_SPARSE_VECTOR = r"^\(\d+, ?\[[\d, ]*\], ?\[.*\]\)$"
_BITS = r"^[01](\|[01])+$"
_JUDGED_VALUES = 4096


def infer_type(column: Column) -> ColumnType:
    kinds = (values.type for values in column.read() if values.null_count < len(values))
    kind = next(kinds, None)
    if kind is None:
        return "category"  # which can take any value that comes later
    if is_numeric(kind) or pa.types.is_duration(kind):
        return "number"
    if is_dated(kind):
        return "date"
    if is_list(kind) and not pa.types.is_nested(kind.value_type):
        if pa.types.is_floating(kind.value_type) or (
            pa.types.is_fixed_size_list(kind) and is_numeric(kind.value_type)
        ):
            return "vector"
        untyped = pa.types.is_null(kind.value_type)
        return _list_type(column) if untyped or is_numeric(kind.value_type) else "tags"
    if pa.types.is_nested(kind):
        reason = f"{str(kind)[:80]} is no type of feature. Leave it out with --ignore-column."
        raise BadValueError(0, reason)
    return _text_type(column)


def _list_type(column: Column) -> ColumnType:
    """Ragged lists of integers are tags. Ragged lists of fractions are vectors gone wrong."""
    lengths: set[int] = set()
    fractions = False
    for lists in column.map(as_vectors):
        numbers, unreadable = parse_numbers(lists.items, "point")
        if unreadable.any():
            return "tags"
        lengths.update(np.unique(lists.lengths[lists.lengths > 0]).tolist())
        if not fractions and not pa.types.is_integer(lists.items.type):
            written = is_text(lists.items.type) and matches(lists.items, r"[.e]").any()
            fractions = bool(written or (numbers != np.floor(numbers)).any())
    return "vector" if fractions or len(lengths) == 1 else "tags"


def _text_type(column: Column) -> ColumnType:
    has_values = any(column.map(lambda values: as_text(values).null_count < len(values)))
    if has_values and all(column.map(_is_plain_numbers)):
        return "number"
    tally = sum(column.map(_tally), Counter[str]())
    present, joined = tally["present"], tally["joined"]

    def mostly(test: Callable[[pa.Array], Mask]) -> bool:
        """Stops as soon as the answer is certain."""
        passed = failed = 0
        for text, counts in column.map(_distinct):
            good = int(counts[test(text)].sum())
            passed, failed = passed + good, failed + int(counts.sum()) - good
            if passed > MOSTLY * present or failed >= (1 - MOSTLY) * present:
                break
        return passed > MOSTLY * present

    if not present:
        return "category"
    # A column of nothing but NO is more likely a country than an answer.
    if tally["answers"] == present and tally["no"] < present:
        return "number"
    # Rows such as `3,17,42` beside many lone numbers are lists, unless thousands are meant.
    if tally["series"] == present and tally["lists"]:
        return _list_type(column)
    if not joined and mostly(_looks_numeric):
        return "category" if tally["padded"] or _are_codes(column) else "number"
    if not joined and mostly(lambda text: matches(text, DATE_LIKE)):
        return "date"
    if tally["commas"] and mostly(lambda text: matches(text, _INTERVAL)):
        return "category"
    if tally["commas"] and mostly(lambda text: matches(text, _SPARSE_VECTOR)):
        reason = (
            "it holds Spark's sparse vectors as text. Save them with vector_to_array as Parquet."
        )
        raise BadValueError(0, reason)
    # Without a comma, braces are more likely those of a GUID.
    if mostly(
        lambda text: matches(text, WRAPPED) & (bool(tally["commas"]) | ~matches(text, "^{[^'\"]"))
    ):
        return _list_type(column)
    if tally["series"] == present or tally["bits"] == present:
        return _list_type(column)
    if mostly(
        lambda text: matches(text, _SERIES) & contains(text, ".") | matches(text, _SHORTENED)
    ):
        return "vector"
    if tally["commas"] and not joined:
        frequent = count_values(lambda: column.map(_trimmed), _JUDGED_VALUES).values
        if look_like_tags(frequent.to_pylist()):
            return "tags"
    prose = tally["spaces"] >= 4 * present
    if not prose and tally["spaces"] >= present / 2:
        texts = count_values(lambda: column.map(lambda values: as_text(values).drop_null()), 1)
        prose = texts.distinct > max(present / 2, 8)
    if joined > (present / 2 if prose else 0):
        return "tags"
    return "text" if prose else "category"


def _are_codes(column: Column) -> bool:
    """As 71053 and 85123A are: the numbers have one length, and some have letters beside all
    their digits. A typing error takes the place of a digit."""
    lengths, lettered = set[int](), set[int]()
    for text, _ in column.map(_distinct):
        digits = to_numpy(pc.count_substring_regex(text, r"\d"))
        if (_looks_numeric(text) & ~matches(text, r"^\d+$|^\d+e$")).any():
            return False
        lengths.update(np.unique(digits[matches(text, r"^\d+$")]).tolist())
        lettered.update(np.unique(digits[matches(text, r"^([a-z]+\d+|\d+[a-z]+)$")]).tolist())
    return len(lengths) == 1 and lengths <= lettered and min(lengths) > 3


def look_like_tags(distinct: list[str]) -> bool:
    """Whether commas or semicolons join short items that turn up in different places.

    `jazz,folk` and `folk,pop` do. `Salem, OR` and `Portland, OR` don't, and nor does prose.
    """
    places: dict[str, list[int]] = defaultdict(list)
    for value in distinct:
        for place, item in enumerate(re.split(r"\s*[,;]\s*", value[:1000])):
            places[item].append(place)
    places.pop("", None)
    items = sum(map(len, places.values()))
    words = sum(len(item.split()) * len(found) for item, found in places.items())
    moving = sum(len(found) for found in places.values() if len(set(found)) > 1)
    return 0 < items <= 4 * moving and words <= 3 * items


def _trimmed(values: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(as_text(values)).drop_null()


def _is_plain_numbers(values: pa.Array) -> bool:
    """The usual case, which needs none of the other tests."""
    text = as_text(values)
    return plain_numbers(text) is not None and not _is_padded(text).any()


def _is_padded(text: pa.Array) -> Mask:
    """Digits with a zero in front are a code, such as a postcode."""
    digits = holds(pc.starts_with(text, "0")) & holds(pc.ascii_is_decimal(text))
    return digits & (to_numpy(pc.binary_length(text)) > 1)


def _distinct(values: pa.Array) -> tuple[pa.Array, Int64s]:
    """Each value that isn't missing, trimmed and in lower case, and how often it occurs."""
    coded = pc.dictionary_encode(as_text(values))
    counts, text = np.bincount(integers(coded.indices, -1) + 1)[1:], present_text(coded.dictionary)
    return text.drop_null(), counts[~nulls(text)]


def _tally(values: pa.Array) -> Counter[str]:
    text, counts = _distinct(values)
    tests = {
        "present": ~nulls(text),
        "answers": is_among(text, TRUE + FALSE),
        "no": is_among(text, ["no"]),
        "padded": _is_padded(text),
        "joined": contains(text, "|"),
        "commas": contains(text, ",") | contains(text, ";"),
        "series": matches(text, _WHOLE_SERIES),
        "lists": matches(text, r"[,; ]\d\d?[,; ]| \d\d?$|;"),
        "bits": matches(text, _BITS),
        "spaces": to_numpy(pc.count_substring(text, " ")),
    }
    return Counter({name: int((counts * found).sum()) for name, found in tests.items()})


def _looks_numeric(text: pa.Array) -> Mask:
    """Amounts with a unit count too, so that they are refused and not taken for categories."""
    if plain_numbers(text) is not None:
        return ~nulls(text)
    likely = matches(text, r"^[^\pL]*(e[^\pL]*)?$").copy()
    text = text.filter(from_numpy(likely))
    point, comma = parse_numbers(text, "point")[1], parse_numbers(text, "comma")[1]
    likely[likely] = ~point | ~comma | matches(text, _AMOUNT)
    return likely
