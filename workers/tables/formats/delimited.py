"""CSV, TSV and the like. Every field is read as text, and gets its type from the whole column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hopline._arrays import Int64s
from hopline.errors import InputError
from hopline.workers.tables.arrow import from_numpy, from_texts, holds, to_numpy
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats import quotes
from hopline.workers.tables.formats.byte_ranges import RangedParser, byte_ranges
from hopline.workers.tables.formats.dialect import COMMENT, SPACES, Dialect, find_dialect, is_marked
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.lines import MAX_LINE, Lines, open_lines
from hopline.workers.tables.formats.pieces import ParsedFile, Parser, PieceWriter
from hopline.workers.tables.sources import Source

_HEAD = 1 << 17
_LAST = "\x1e"
"""A row of these follows each chunk. If the parser doesn't give it back, a quote is still open."""
_MOST_TRIES = 16
_MOST_PADDING = 1 << 23

_Rows = tuple[list[pa.Array], Int64s, int]
"""The columns, each row's number, and the number of the row that comes next."""


def plan_delimited(source: Source, expected: Expected) -> Parser:
    with open_lines(source, expected.spec.encoding) as lines:
        dialect = find_dialect(head := lines.chunk(_HEAD), source.address, expected)
        if dialect is None and lines.read(1):
            raise InputError(
                f"{source.address} starts with over {_HEAD:,} characters of comments or empty "
                "lines. Remove them."
            )
    warnings = [*_konect_warnings(source.address, head, expected)]
    parse = partial(_parse, source, expected.spec.encoding, expected.pairs)
    whole = partial(parse, dialect, warnings, None)
    first, *later = byte_ranges(source, expected.spec.encoding)
    if dialect is None or not later or _has_open_quote(head, dialect):
        return whole
    without_header = replace(dialect, skip=0, titles=0)
    rest = [partial(parse, without_header, [], span) for span in later]
    return RangedParser(whole, [partial(parse, dialect, warnings, first), *rest])


def _has_open_quote(head: str, dialect: Dialect) -> bool:
    """Where fields have several lines, a range would likely start inside one."""
    return dialect.quote != "none" and any(line.count('"') % 2 for line in head.split("\n"))


def _konect_warnings(address: str, head: str, expected: Expected) -> Iterator[str]:
    """The first line of a file from KONECT says what kind of graph it is."""
    if expected.pairs and re.match(r"% *bip\b", head):
        yield (
            f"{address} says that it is bipartite, so 1 in the first column and 1 in the second "
            "may be two things. They are read as one node. Give the ids of one column a prefix."
        )
    if expected.pairs and not expected.spec.directed and re.match(r"% *asym\b", head):
        yield f"{address} says that it is directed. To keep the directions, give --directed."


def _parse(
    source: Source,
    encoding: str,
    pairs: bool,
    dialect: Dialect | None,
    warnings: list[str],
    span: range | None,
    writer: PieceWriter,
) -> ParsedFile:
    if dialect is None:
        return ParsedFile([], [], sparse=True)
    with open_lines(source, encoding, span) as lines:
        cutter = _Cutter(lines, dialect)
        cutter.skipped["title"] = dialect.titles
        text = lines.chunk().split("\n", dialect.skip)[-1] or lines.chunk()
        first = dialect.skip + 1
        while text:
            columns, numbers, first = cutter.cut(text, first, pairs)
            writer.add(dict(zip(dialect.names, columns, strict=True)), numbers)
            text = lines.chunk()
    return ParsedFile(
        dialect.names,
        [*writer.finish()],
        dialect.headerless,
        decimal=dialect.decimal,
        skipped=cutter.skipped,
        warnings=(*warnings,),
        last_row=first - 1,
    )


class _Cutter:
    """Cuts runs of lines into columns, and counts what it passes over or fills in."""

    def __init__(self, lines: Lines, dialect: Dialect) -> None:
        self._lines, self._dialect = lines, dialect
        self.skipped = Counter[str]()

    def cut(self, text: str, first: int, pairs: bool) -> _Rows:
        """`first` is the number of the first row."""
        cut = self._cut_at_spaces if self._dialect.separator == SPACES else self._cut_at_separator
        columns, numbers, following = cut(text, first)
        empty = np.ones(len(numbers), np.bool_)
        for column in columns:
            if empty.any():
                empty &= to_numpy(pc.binary_length(column)) == 0
        comments = np.zeros(len(numbers), np.bool_)
        for mark in ("# ", "% "):
            if pairs and mark[0] in text:
                comments |= holds(pc.starts_with(columns[0], mark))
        self.skipped.update(empty=int(empty.sum()), comment=int(comments.sum()))
        if not (kept := ~empty & ~comments).all():
            mask = from_numpy(kept)
            columns, numbers = [column.filter(mask) for column in columns], numbers[kept]
        return columns, numbers, following

    def _cut_at_separator(self, text: str, first: int) -> _Rows:
        dialect = self._dialect
        text, table, odd = self._whole_rows(text, first)
        has_quotes = dialect.quote != "none" and '"' in text
        if has_quotes:
            self._check_quotes(text, first)
        numbers = np.arange(first, first + len(table) + len(odd) - 1)
        kept = np.delete(numbers, np.array([row.number - 1 for row in odd], np.int64))
        columns = [column.combine_chunks()[:-1] for column in table.columns]
        if short := self._short_rows(odd, first):
            columns, kept = self._with_padded(columns, kept, short, first)
        if has_quotes and text.count("\n") > len(numbers):
            self._check_line_breaks(columns, kept)
        if " " in text:
            columns = [pc.ascii_trim(column, " ") for column in columns]
        return columns, kept, first + len(numbers)

    def _whole_rows(self, text: str, first: int) -> tuple[str, pa.Table, list[Any]]:
        """Takes further lines while a quote is open. Gives the text, and what `_read_csv` does."""
        limit, escapes = len(text) + MAX_LINE, self._dialect.quote == "backslash"

        def closes(line: str) -> bool:
            return (re.sub(r"\\.", "", line) if escapes else line).count('"') % 2 == 1

        for _ in range(_MOST_TRIES):
            escaped = (
                quotes.with_plain_backslashes(text, self._dialect.separator) if escapes else text
            )
            table, odd = _read_csv(escaped, self._dialect)
            if len(table) and table.column(0)[-1].as_py() == _LAST:
                return text, table, odd
            more = [self._lines.line()]
            size = len(text) + len(more[-1])
            while more[-1] and not closes(more[-1]) and size <= limit:
                more.append(self._lines.line())
                size += len(more[-1])
            if not more[-1] or size > limit:
                break
            text += "".join(more)
        raise InputError(
            f"{self._lines.address}, row {first + len(table) + len(odd) - 1}: a quote is never "
            f"closed, or holds more than {MAX_LINE:,} characters. {quotes.REMEDY}"
        )

    def _check_quotes(self, text: str, first: int) -> None:
        dialect = self._dialect
        if found := quotes.first_misquoted(text, dialect.separator, dialect.quote == "backslash"):
            raise InputError(
                f"{self._lines.address}, row {first + found[0]}: in {quote(found[1])}, a field "
                f"starts with a quote and doesn't end with the next one. {quotes.REMEDY}"
            )

    def _check_line_breaks(self, columns: list[pa.Array], numbers: Int64s) -> None:
        dialect = self._dialect
        if dialect.quote is not None:
            return
        for row in quotes.swallowed_rows(columns, dialect.separator, dialect.pads):
            raise InputError(
                f"{self._lines.address}, row {numbers[row]}: a quoted field has several lines that "
                "look like rows. If its quotes are ordinary characters, give --quote none. If it "
                "is one field, give --quote double."
            )

    def _short_rows(self, odd: list[Any], first: int) -> list[Any]:
        """Of the rows with another number of fields, those to pad."""
        short, dialect = [], self._dialect
        for row in odd:
            if is_marked(row.text.lstrip()):
                self.skipped["comment"] += 1
            elif not row.text.strip(f" \t{dialect.separator}"):
                self.skipped["empty"] += 1
            elif dialect.pads and row.actual_columns < len(dialect.names):
                short.append(row)
            else:
                raise self._ragged(first + row.number - 1, row.actual_columns, row.text)
        return short

    def _with_padded(
        self, columns: list[pa.Array], numbers: Int64s, short: list[Any], first: int
    ) -> tuple[list[pa.Array], Int64s]:
        dialect, width = self._dialect, len(columns)
        self._count_padded([row.actual_columns for row in short], first)
        whole = (row.text + dialect.separator * (width - row.actual_columns) for row in short)
        padded, _ = _read_csv("\n".join(whole) + "\n", dialect)
        numbers = np.concatenate([numbers, [first + row.number - 1 for row in short]])
        order = from_numpy(np.argsort(numbers))
        both = zip(columns, padded.columns, strict=True)
        return [pa.concat_arrays([a, *b.chunks]).take(order) for a, b in both], np.sort(numbers)

    def _count_padded(self, fields: Sequence[int], first: int) -> None:
        self.skipped["padded"] += len(fields)
        if len(fields) * len(self._dialect.names) - sum(fields) > _MOST_PADDING:
            raise InputError(
                f"{self._lines.address}, from row {first}: the short rows leave out more than "
                f"{_MOST_PADDING:,} fields in a few MB. Check the header, or save it as Parquet."
            )

    def _cut_at_spaces(self, text: str, first: int) -> _Rows:
        rows = pc.ascii_trim_whitespace(pc.split_pattern(from_texts([text[:-1]]), "\n").flatten())
        comments, empty = np.zeros(len(rows), np.bool_), to_numpy(pc.binary_length(rows)) == 0
        if "#" in text or "%" in text:
            comments = holds(pc.match_substring_regex(rows, COMMENT))
        self.skipped.update(empty=int(empty.sum()), comment=int(comments.sum()))
        numbers, following = first + np.flatnonzero(~comments & ~empty), first + len(rows)
        rows = rows.filter(from_numpy(~comments & ~empty))
        if "#" in text:
            rows = pc.replace_substring_regex(rows, r"\s+#\s.*", "")
        fields, width = pc.ascii_split_whitespace(rows), len(self._dialect.names)
        counts = to_numpy(pc.list_value_length(fields))
        for row in np.flatnonzero(counts > width if self._dialect.pads else counts != width)[:1]:
            raise self._ragged(numbers[row], counts[row], rows[row].as_py())
        flat = fields.flatten()
        if '"' in text and self._dialect.quote != "none":
            flat = pc.replace_substring_regex(flat, '^"(.*)"$', r"\1")
        starts = counts.cumsum() - counts
        if not (short := counts[counts < width].tolist()):
            return [flat.take(from_numpy(starts + at)) for at in range(width)], numbers, following
        self._count_padded(short, first)
        flat, blank = pa.concat_arrays([flat, from_texts([""])]), len(flat)
        places = (np.where(at < counts, starts + at, blank) for at in range(width))
        return [flat.take(from_numpy(place)) for place in places], numbers, following

    def _ragged(self, row: int, fields: int, text: str) -> InputError:
        dialect, width = self._dialect, len(self._dialect.names)
        remedy = "Correct the row, and put quotes round a value that holds the separator."
        if fields < width:
            remedy = "Correct the row or, if it leaves out its last fields, give --short-rows pad."
        if '"' in text and dialect.quote != "none":
            remedy += f" {quotes.REMEDY}"
        elif dialect.headerless and dialect.separator == SPACES:
            remedy += " If each line is a node and its neighbours, name the file NAME.adjlist."
        return InputError(
            f"{self._lines.address}, row {row}: {quote(text)} has {fields} fields, and the table "
            f"has {width} columns. {remedy}"
        )


def _read_csv(text: str, dialect: Dialect) -> tuple[pa.Table, list[Any]]:
    """The rows that have the right number of fields, and the others."""
    odd: list[Any] = []

    def set_aside(row: Any) -> str:
        odd.append(row)
        return "skip"

    data = (text + dialect.separator.join(_LAST * len(dialect.names)) + "\n").encode()
    table = pa.csv.read_csv(
        pa.py_buffer(data),
        pa.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=dialect.names),
        pa.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=False if dialect.quote == "none" else '"',
            escape_char="\\" if dialect.quote == "backslash" else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(dialect.names, pa.string())
        ),
    )
    return table, odd
