"""CSV, TSV and the like. Every field is read as text, and gets its type from the whole column."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.workers.tables.arrow import from_numpy, from_texts, holds, to_numpy
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.dialect import SPACES, Dialect, find_dialect
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.lines import MAX_LINE, Lines, open_lines
from hopline.workers.tables.formats.pieces import ParsedFile, Parser, PieceWriter
from hopline.workers.tables.sources import Source

_HEAD = 1 << 17
_LAST = "\x1e"
"""A row of these follows each chunk. If the parser doesn't give it back, a quote is still open."""
_MOST_TRIES = 16

_Rows = tuple[list[pa.Array], NDArray[np.int64], int]
"""The columns, each row's number, and the number of the row that comes next."""


def plan_delimited(source: Source, expected: Expected) -> Parser:
    with open_lines(source, expected.spec.encoding) as lines:
        dialect = find_dialect(lines.chunk(_HEAD), source.address, expected)
        if dialect is None and lines.read(1):
            raise InputError(
                f"{source.address} starts with over {_HEAD:,} characters of comments or empty "
                "lines. Remove them."
            )
    return partial(_parse, source, expected.spec.encoding, dialect, expected.pairs)


def _parse(
    source: Source, encoding: str, dialect: Dialect | None, pairs: bool, writer: PieceWriter
) -> ParsedFile:
    if dialect is None:
        return ParsedFile([], [], sparse=True)
    skipped = Counter(title=dialect.titles)
    cut = _cut_at_spaces if dialect.separator == SPACES else _cut_at_separator
    with open_lines(source, encoding) as lines:
        text = lines.chunk().split("\n", dialect.skip)[-1] or lines.chunk()
        first = dialect.skip + 1
        while text:
            columns, numbers, first = cut(text, first, lines, dialect, skipped)
            empty = np.ones(len(numbers), np.bool_)
            for column in columns:
                if empty.any():
                    empty &= to_numpy(pc.binary_length(column)) == 0
            comments = holds(pc.starts_with(columns[0], "# ")) & pairs
            skipped.update(empty=int(empty.sum()), comment=int(comments.sum()))
            if not (kept := ~empty & ~comments).all():
                mask = from_numpy(kept)
                columns, numbers = [column.filter(mask) for column in columns], numbers[kept]
            writer.add(dict(zip(dialect.names, columns, strict=True)), numbers)
            text = lines.chunk()
    return ParsedFile(
        dialect.names,
        [*writer.finish()],
        dialect.headerless,
        decimal=dialect.decimal,
        skipped=skipped,
    )


def _cut_at_separator(
    text: str, first: int, lines: Lines, dialect: Dialect, skipped: Counter[str]
) -> _Rows:
    limit = len(text) + MAX_LINE
    for _ in range(_MOST_TRIES):
        table, odd = _read_csv(text, dialect)
        if len(table) and table.column(0)[-1].as_py() == _LAST:
            break
        more = [lines.line()]
        size = len(text) + len(more[-1])
        while more[-1] and more[-1].count('"') % 2 == 0 and size <= limit:
            more.append(lines.line())
            size += len(more[-1])
        if not more[-1] or size > limit:
            break
        text += "".join(more)
    if not len(table) or table.column(0)[-1].as_py() != _LAST:
        raise InputError(
            f"{lines.address}, row {first + len(table) + len(odd) - 1}: a quote is never closed, "
            f'or holds more than {MAX_LINE:,} characters. Close it, and write "" for a quote.'
        )
    numbers = np.arange(first, first + len(table) + len(odd) - 1)
    for row in odd:
        if not row.text.lstrip().startswith("#") and row.text.strip(f" \t{dialect.separator}"):
            raise _ragged(lines, first + row.number - 1, row.actual_columns, row.text, dialect)
        skipped["comment" if "#" in row.text else "empty"] += 1
    columns = [column.combine_chunks()[:-1] for column in table.columns]
    if " " in text:
        columns = [pc.ascii_trim(column, " ") for column in columns]
    kept = np.delete(numbers, np.array([row.number - 1 for row in odd], np.int64))
    return columns, kept, first + len(numbers)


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
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pa.csv.ConvertOptions(
            check_utf8=False, column_types=dict.fromkeys(dialect.names, pa.string())
        ),
    )
    return table, odd


def _cut_at_spaces(
    text: str, first: int, lines: Lines, dialect: Dialect, skipped: Counter[str]
) -> _Rows:
    rows = pc.ascii_trim_whitespace(pc.split_pattern(from_texts([text[:-1]]), "\n").flatten())
    comments, empty = holds(pc.starts_with(rows, "#")), to_numpy(pc.binary_length(rows)) == 0
    skipped.update(empty=int(empty.sum()), comment=int(comments.sum()))
    numbers, following = first + np.flatnonzero(~comments & ~empty), first + len(rows)
    rows = rows.filter(from_numpy(~comments & ~empty))
    if "#" in text:
        rows = pc.replace_substring_regex(rows, r"\s+#\s.*", "")
    fields, width = pc.ascii_split_whitespace(rows), len(dialect.names)
    counts = to_numpy(pc.list_value_length(fields))
    for row in np.flatnonzero(counts != width)[:1]:
        raise _ragged(lines, numbers[row], counts[row], rows[row].as_py(), dialect)
    flat = fields.flatten()
    if '"' in text:
        flat = pc.replace_substring_regex(flat, '^"(.*)"$', r"\1")
    columns = [flat.take(from_numpy(np.arange(place, len(flat), width))) for place in range(width)]
    return columns, numbers, following


def _ragged(lines: Lines, row: int, fields: int, text: str, dialect: Dialect) -> InputError:
    return InputError(
        f"{lines.address}, row {row}: {quote(text)} has {fields} fields, and the table has "
        f"{len(dialect.names)} columns. Correct the row, and put quotes round a value that holds "
        "the separator."
    )
