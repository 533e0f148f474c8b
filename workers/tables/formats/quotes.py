"""Quotes in delimited text that Arrow would read without a word, though they lose text or rows."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline.workers.tables.arrow import from_numpy, from_texts, holds
from hopline.workers.tables.as_text import matches

REMEDY = (
    'Write "" for a quote inside quotes, or give --quote none if quotes are ordinary characters, '
    'or --quote backslash if they are written \\".'
)
_JUDGED_FIELDS = 1000
_PLAIN_FOR_EACH = 5


def with_plain_backslashes(text: str, separator: str) -> str:
    r"""Doubles each backslash that escapes nothing, which Arrow would drop: `\N`, `C:\dir`."""
    return re.sub(rf'(\\["\\\n{re.escape(separator)}])|(\\)', r"\1\2\2", text)


def first_misquoted(text: str, separator: str, backslash: bool) -> tuple[int, str] | None:
    """The first row in which text follows a closing quote: its place from 0, and its first line."""
    mark = "\\t" if separator == "\t" else f"\\{separator}"
    slash, escaped = (r"\\", r"|\\(?s:.)") if backslash else ("", "")
    quoted = rf'"(?:[^"{slash}]|""{escaped})*" *'
    bare = rf'(?:[^"{mark}\n{slash}]{escaped})(?:[^{mark}\n{slash}]{escaped})*'
    field = f"(?:{quoted}|{bare}|)"
    row = rf"(?:{field}(?:{mark}{field})*|[#%][^\n]*)\n"
    # Arrow's engine is the fast one, and Python's can say where the match ends.
    if pc.match_substring_regex(from_texts([text]), f"^(?:{row})*$")[0].as_py():
        return None
    pattern, start, place = re.compile(row.replace(")*", ")*+")), 0, 0
    while found := pattern.match(text, start):
        start, place = found.end(), place + 1
    return place, text[start:].partition("\n")[0]


def swallowed_rows(columns: list[pa.Array], separator: str, short: bool) -> list[int]:
    """The rows with a field whose lines would be rows without its quotes. With `short`, a row may
    lack its last fields.

    Where many fields plainly have several lines, a few of two lines look like rows by chance.
    """
    swallowed, others = dict[int, int](), 0
    numbered = None
    for place, column in enumerate(columns):
        rows = np.flatnonzero(holds(pc.match_substring(column, "\n")))[:_JUDGED_FIELDS]
        if len(rows) and numbered is None:
            numbered = place > 0 and bool(matches(columns[0], r"^\d*$").all())
        for row, value in zip(rows, column.take(from_numpy(rows)).to_pylist(), strict=True):
            if _are_rows(value.split("\n"), separator, place, len(columns), short, bool(numbered)):
                swallowed[int(row)] = value.count("\n")
            else:
                others += 1
    by_chance = others >= _PLAIN_FOR_EACH * len(swallowed)
    return sorted(row for row, breaks in swallowed.items() if breaks > 1 or not by_chance)


def _are_rows(
    lines: list[str], separator: str, place: int, width: int, short: bool, numbered: bool
) -> bool:
    first, *between, last = lines
    between = [line for line in between if line.strip() and not line.startswith(("#", "%"))]
    if numbered and not all(line.partition(separator)[0].isdigit() for line in [*between, last]):
        return False
    found = [place + first.count(separator), *(line.count(separator) for line in between)]
    fitting = all(count < width if short else count == width - 1 for count in found)
    return fitting and last.count(separator) == place
