"""The separator and the header of a delimited file, from its first lines.

A general sniffer will skip good rows as preamble. Here a line is passed over only if it is a
comment, or lies above a row that is known to be the header.
"""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass

from hopline.errors import InputError
from hopline.specs.columns import Decimal, Quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.lines import MAX_LINE
from hopline.workers.tables.formats.names import check_names, find_ends, find_name, fold, list_names
from hopline.workers.tables.formats.quotes import with_plain_backslashes

SPACES = " "
"""As a separator: any run of spaces and tabs."""
SEPARATORS = ["\t", ";", ",", "|", SPACES]
COMMENT = r"^(#|%($|[^2-7c-fC-F]|.$|.[^0-9a-fA-F]))"
"""How a comment may start. `%C3%A9` is an id, as a URL spells it."""
_SAMPLE_ROWS = 200
_TITLE_ROWS = 50
_FULL_TITLE_ROWS = 4
_NUMBER = re.compile(r"[+-]?\d[\d.,]*")

csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    headerless: bool
    skip: int
    """The lines above the first row of data."""
    titles: int
    decimal: Decimal | None
    quote: Quote | None
    pads: bool
    """Whether a row may leave out its last fields."""


@dataclass(frozen=True)
class _Row:
    fields: list[str]
    start: int
    stop: int


class _Reading:
    """The first rows as one separator cuts them."""

    def __init__(self, head: str, separator: str, expected: Expected) -> None:
        self.separator, self.rows = separator, []
        self.quote, self.pads = expected.spec.quote, expected.spec.short_rows == "pad"
        if separator == SPACES:
            lines = (re.split(r"(?<=\S)\s+#\s", line)[0] for line in io.StringIO(head))
            cut = ((line.split(), number) for number, line in enumerate(lines, 1))
        else:
            escapes = self.quote == "backslash"
            reader = csv.reader(
                io.StringIO(with_plain_backslashes(head, separator) if escapes else head),
                delimiter=separator,
                escapechar="\\" if escapes else None,
                quoting=csv.QUOTE_NONE if self.quote == "none" else csv.QUOTE_MINIMAL,
            )
            cut = ((fields, reader.line_num) for fields in reader)
        start = 0
        for fields, stop in cut:
            if any(field.strip() for field in fields):
                self.rows.append(_Row([field.strip() for field in fields], start, stop))
            if len(self.rows) > _SAMPLE_ROWS and not is_marked(self.rows[-1].fields[0]):
                break
            start = stop
        plain = [row for row in self.rows if not is_marked(row.fields[0])] or self.rows
        widths = Counter(len(row.fields) for row in reversed(plain))
        self.width, agreeing = widths.most_common(1)[0] if widths else (0, 0)
        if self.pads and widths:
            self.width = max(widths)
        self.agreement = agreeing / len(plain) if self.width > 1 else 0
        self.body = [row for row in self.rows if not self._is_comment(row.fields)]

    def named_header(self, expected: Expected) -> _Row | None:
        """A row that names the id column, or both ends. It may be written as a comment."""
        found, titles, full = [], 0, 0
        for row in self.rows:
            fields = row.fields
            commented = is_marked(fields[0])
            if fields[0].startswith("#") or (commented and expected.pairs):
                first = fields[0].lstrip("#% ")
                fields = [first, *fields[1:]] if first else fields[self.separator == SPACES :]
            if _names_roles(fields, expected) and (len(fields) == self.width or not commented):
                found.append(_Row(fields, row.start, row.stop))
            elif not commented:
                titles += 1
                # A title seldom fills a row, and never as data does.
                if len(fields) == self.width and all(fields):
                    full += 1
                    if expected.spec.no_header or _starts_as_data(fields, expected):
                        break
                if titles > _TITLE_ROWS or full > _FULL_TITLE_ROWS:
                    break
        fitting = [row for row in found if len(row.fields) == self.width]
        return next(iter(fitting + found), None)

    def _is_comment(self, fields: list[str]) -> bool:
        if self.separator == SPACES or len(fields) != self.width:
            return is_marked(fields[0])
        return fields[0].startswith(("# ", "% "))


def is_marked(text: str) -> bool:
    """Whether it starts as a comment does."""
    return bool(re.match(COMMENT, text))


def find_dialect(head: str, address: str, expected: Expected) -> Dialect | None:
    """None if the file has no rows."""
    readings = [_Reading(head, separator, expected) for separator in SEPARATORS]
    headers = [(reading, reading.named_header(expected)) for reading in readings]
    named = [(reading, header) for reading, header in headers if header]
    if named:
        # A lone `id` is found by every separator, and then a comma is the least likely to cut ids.
        reading, header = max(
            named, key=lambda pair: (len(pair[1].fields) > 1, pair[0].separator == ",")
        )
        return _dialect(reading, header, address)
    reading = max(readings, key=lambda one: round(one.agreement - (one.separator == SPACES) / 3, 6))
    if not reading.body:
        return None
    if expected.spec.no_header:
        return _dialect(reading, _evident_header(reading, expected), address)
    full = [row for row in reading.body if len(row.fields) == reading.width]
    first = next((row for row in full if all(row.fields[-2:])), reading.body[0])
    above = (row.fields for row in reading.body if row.start < first.start)
    if not expected.pairs or (
        not any(_starts_as_data(fields, expected) for fields in above)
        and _is_header(first, reading, address, expected)
    ):
        return _dialect(reading, first, address)
    return _dialect(reading, None, address)


def _evident_header(reading: _Reading, expected: Expected) -> _Row | None:
    """`--no-header` may be meant for another table. Here the ends are `txId1` and `txId2`, or two
    words that are no ids, above rows of numbers."""
    first, *rest = reading.body
    ends, stem = first.fields[:2], fold(expected.spec.id_column)
    if not expected.pairs or expected.ids is None or not rest:
        return None
    if any(_starts_as_data([end], expected) for end in ends):
        return None
    numbers = all(_NUMBER.fullmatch(end) for row in rest for end in row.fields[:2])
    return first if numbers or (all(stem in fold(end) for end in ends) and len(stem) > 2) else None


def _names_roles(fields: list[str], expected: Expected) -> bool:
    spec = expected.spec
    if not expected.pairs:
        return bool(find_name(fields, spec.id_column))
    if find_name(fields, spec.source_column) and find_name(fields, spec.target_column):
        return True
    # Other names, such as `start` and `end`, might be ids.
    return all(find_ends(fields, spec)) and not spec.no_header and not _are_ids(fields, expected)


def _are_ids(fields: list[str], expected: Expected) -> bool:
    return expected.ids is not None and bool((expected.ids.find_text(fields[:2]) >= 0).all())


def _starts_as_data(fields: list[str], expected: Expected) -> bool:
    return bool(_NUMBER.fullmatch(fields[0])) or _are_ids(fields[:1], expected)


def _is_header(row: _Row, reading: _Reading, address: str, expected: Expected) -> bool:
    """Whether the first row of a table of pairs names its columns, though by unusual names."""
    ends = row.fields[:2] if all(row.fields[:2]) else row.fields[-2:]
    below = {end for other in reading.body if other.start > row.start for end in other.fields[:2]}
    # pandas numbers the columns of a frame that has no names.
    is_numbered = row.fields == [str(place) for place in range(len(row.fields))]
    if is_numbered and below and not any(map(_NUMBER.fullmatch, below)):
        return not _are_ids(ends, expected)
    if any(end in below or _starts_as_data([end], expected) for end in ends):
        return False
    listed = expected.ids is not None and not expected.more_ids
    last = [other.fields[-1] for other in reading.body if other.start > row.start]
    above_lists = last and all(end.startswith("[") for end in last) and ends[1][:1] != "["
    if listed or above_lists or (below and all(map(_NUMBER.fullmatch, below))):
        return True
    raise InputError(
        f"{address} starts with {list_names(row.fields)}, which may be a header or data. Give "
        "--no-header if it is data, or else --source-column and --target-column."
    )


def _dialect(reading: _Reading, header: _Row | None, address: str) -> Dialect:
    if header:
        names = [name or f"Unnamed: {place}" for place, name in enumerate(header.fields)]
        skip, titles = header.stop, sum(row.start < header.start for row in reading.rows)
    else:
        width = reading.width if reading.pads else len(reading.body[0].fields)
        names = [f"c{place}" for place in range(width)]
        skip, titles = reading.body[0].start, reading.rows.index(reading.body[0])
    check_names(names, address)
    fields = [field for row in reading.body if row.start >= skip for field in row.fields]
    # Where semicolons separate the fields, a comma is a decimal mark even before three digits.
    decimals = r"\d+" if reading.separator == ";" else r"(\d\d?|\d{4,})"
    commas = any(re.fullmatch(rf"[+-]?(\d[\d.]*,{decimals}|0,\d+)", field) for field in fields)
    points = any(re.fullmatch(r"[+-]?([\d,]*\.(\d\d?|\d{4,})|0\.\d+)", field) for field in fields)
    decimal: Decimal | None = None if commas == points else "comma" if commas else "point"
    return Dialect(
        reading.separator, names, header is None, skip, titles, decimal, reading.quote, reading.pads
    )
