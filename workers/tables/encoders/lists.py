"""Values that hold several items: real lists, and text such as `[1, 2]`, `{a,b}` or `a|b`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s, Mask
from hopline.specs.columns import MAX_FEATURES
from hopline.workers.tables.arrow import (
    changed_where,
    from_numpy,
    from_texts,
    integers,
    is_list,
    nulls,
    plain,
)
from hopline.workers.tables.as_text import as_text, contains, matches
from hopline.workers.tables.bad_values import BadValueError, refuse

BARS, COMMAS, SPACES = "|", "|,;", "|,; "
"""The characters that may separate the items of a column."""

_CALL = (
    r"(?:np\.|numpy\.|torch\.)?"
    r"(?:array|tensor|matrix|list|(?:frozen)?set|tuple|c|wrappedarray|arrayseq|(?:dense)?vector)"
)
_QUOTED = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
_SET = rf"""\{{\s*(?:(?:{_QUOTED}|[^,:'"]+)\s*(?:,.*)?)?\}}"""
_TUPLE = r"\((?:|(?:[^(),]|\([^()]*\))*,(?:\s.*)?|[^(),]*\.\d+,[^()]*|\d+(?:,\d\d?)+)\)"
BRACKETED = r"(?s)^\[.*\]$"
WRAPPED = rf"(?s)^(?:(?:array)?\[.*\]|{_CALL}\(.*\)|{_SET}|{_TUPLE})$"
"""A list as Python, numpy, torch, R, Spark or SQL prints it. `{"a": 1}` and `(1,234)` are none."""

_NUMBERS = r"^(?:\s*(?:[+-]?[\d.]+(?:e[+-]?\d+)?|true|false|nan)\s*)*$"
_ELLIPSIS = r"(?:^|[\s,\[])(?:\.\.\.|…)(?:$|[\s,\]])"
_CUT = "\x1f"


@dataclass(frozen=True)
class Lists:
    items: pa.Array
    """The items of all the rows, end to end."""
    lengths: Int64s
    missing: Mask

    def rows(self) -> Int64s:
        """The row of each item."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def row_of(self, item: int) -> int:
        return int(np.searchsorted(self.lengths.cumsum(), item, "right"))


def as_lists(values: pa.Array, separators: str | None = BARS, *, limited: bool = True) -> Lists:
    """Text is cut at `separators` and, inside brackets, at commas.

    None is the rule of 0.1.0, by which its models go on reading: `|`, and square brackets only.
    """
    if is_list(values.type):
        lists = real_lists(values)
    elif separators is None:
        lists = real_lists(_split_as_first_released(as_text(values)))
    else:
        lists = _split(pc.utf8_trim_whitespace(_with_bits(as_text(values))), separators)
    return _within_limit(lists) if limited else lists


def as_number_lists(values: pa.Array) -> Lists:
    """Text is cut at any separator, and brackets inside it mean nothing."""
    if not is_list(values.type):
        text = _unwrapped(_with_bits(as_text(values)))
        for mark in ",;|[]'\"":
            if contains(text, mark).any():
                text = pc.replace_substring(text, mark, " ")
        text = pc.ascii_trim_whitespace(text)
        values = pc.ascii_split_whitespace(as_text(text))
    return _within_limit(real_lists(values))


def real_lists(values: pa.Array) -> Lists:
    return Lists(plain(values.flatten()), integers(pc.list_value_length(values), 0), nulls(values))


def find_separators(batches: Iterable[pa.Array]) -> str:
    """Commas and semicolons separate only where no value has `|`, and spaces only where no value
    has any of those, and each is in brackets or is a row of numbers."""
    spaces = True
    for text in map(as_text, batches):
        if contains(text, "|").any():
            return BARS
        if spaces:
            text = text.drop_null()
            listed = matches(text, WRAPPED) | matches(text, _NUMBERS)
            spaces = bool(listed.all()) and not matches(text, "[,;]").any()
    return SPACES if spaces else COMMAS


def _within_limit(lists: Lists) -> Lists:
    if lists.lengths.max(initial=0) > MAX_FEATURES:
        raise BadValueError(
            int(lists.lengths.argmax()),
            f"a list of {lists.lengths.max():,} values is past the limit of {MAX_FEATURES:,}. "
            "Shorten it, or leave the column out with --ignore-column.",
        )
    return lists


def _split(text: pa.Array, separators: str) -> Lists:
    wrapped = matches(text, WRAPPED)
    if not wrapped.any() and separators == BARS:
        return real_lists(pc.split_pattern(text, "|"))
    cut = pc.replace_substring_regex(text, f"[{separators}]", _CUT)
    if wrapped.any():
        inside = _cut_inside(_unwrapped(text).filter(from_numpy(wrapped)), separators)
        cut = changed_where(cut, wrapped, lambda _: inside)
    lists = real_lists(pc.split_pattern(cut, _CUT))
    given = ~nulls(items := as_text(pc.utf8_trim_whitespace(lists.items)))
    lengths = np.bincount(lists.rows()[given], minlength=len(text))
    items = _unescaped(items.drop_null(), wrapped[lists.rows()[given]])
    return Lists(items, lengths, lists.missing)


def _cut_inside(inner: pa.Array, separators: str) -> pa.Array:
    """A quoted item may hold separators, so each item is matched whole and marked off."""
    marks = ",|;" if ";" in separators else ",|"
    spaced = matches(inner, _NUMBERS) if " " not in separators else ~matches(inner, "['\"]")
    inner = pc.if_else(from_numpy(spaced), pc.replace_substring_regex(inner, r"\s+", ","), inner)
    item = rf"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^{marks}]+))?\s*[{marks}]?"""
    return pc.replace_substring_regex(inner, item, rf"\1\2\3{_CUT}")


def _unwrapped(text: pa.Array) -> pa.Array:
    """Without the brackets, and what numpy and torch print beside the items."""
    original = text
    if contains(text, "(").any() or contains(text, "{").any() or matches(text, "^array").any():
        for pattern, kept in (
            (r"(?s),\s*(?:dtype|device|grad_fn|requires_grad|shape|size)=.*\)$", ")"),
            (rf"(?is)^(?:{_CALL}\((.*)\)|array(\[.*\]))$", r"\1\2"),
            (rf"(?i)\b(?:np\.\w+|tensor|decimal)\(({_QUOTED}|[^()]*)\)", r"\1"),
            (r"(?i)\bnp\.(true|false)_", r"\1"),
            (r"(?s)^(?:\((.*)\)|\{(.*)\})$", r"\1\2"),
        ):
            text = pc.replace_substring_regex(text, pattern, kept)
    if contains(text, "...").any() or contains(text, "…").any():
        shortened = matches(pc.replace_substring_regex(text, _QUOTED, "q"), _ELLIPSIS)
        shortened &= matches(original, WRAPPED) | matches(text, r"^[^\pL]*$")
        reason = (
            "is a list that was printed in short: values were lost at the '...'. Save the column "
            "as Parquet, or call .tolist() on each array first."
        )
        refuse(original, shortened, reason)
    return pc.utf8_trim(text, "[] \n")


def _with_bits(text: pa.Array) -> pa.Array:
    """PostgreSQL prints a list of booleans as `{t,f}`."""
    if not (booleans := matches(text, r"^\{[tf](,[tf])+\}$")).any():
        return text
    bits = pc.replace_substring(pc.replace_substring(text, "t", "1"), "f", "0")
    return pc.if_else(from_numpy(booleans), bits, text)


def _unescaped(items: pa.Array, wrapped: Mask) -> pa.Array:
    r"""`\u00e9` as JSON writes it, and `\'` as Python does."""

    def read(item: str) -> str:
        with suppress(ValueError):
            return str(json.loads('"' + item.replace("\\'", "'") + '"').encode().decode())
        return item

    escaped = contains(items, "\\") & wrapped
    return changed_where(items, escaped, lambda some: from_texts([*map(read, some.to_pylist())]))


def _split_as_first_released(text: pa.Array) -> pa.Array:
    if not matches(text, BRACKETED).any():
        return pc.split_pattern(text, "|")
    inner = pc.utf8_trim(text, "[] \n")
    if not matches(inner, r"[,'\"|]").any():
        return pc.ascii_split_whitespace(
            pc.ascii_trim_whitespace(pc.replace_substring(inner, ";", " "))
        )
    item = r"""\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,|]+))\s*[,|]?"""
    return pc.split_pattern(pc.replace_substring_regex(inner, item, "\\1\\2\\3\x1f"), "\x1f")
