"""Reading one large text file in several tasks, each a range of its bytes.

A range starts after a line break, and is read as if a row started there. That is wrong only where
the break lies inside quotes, and then the range before it ends in an open quote and fails. A file
of which any range fails is read again in one task, which also gives a fault its true row number.
"""

import codecs
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, islice, pairwise

from hopline.errors import InputError
from hopline.workers.tables.formats.pieces import ParsedFile, Parser, PieceWriter, ScratchPiece
from hopline.workers.tables.sources import Source

RANGE_BYTES = 32 << 20
_SOUGHT_BYTES = 1 << 20
_GZIP = b"\x1f\x8b"
_SPLITTABLE = re.compile(r"utf-8(-sig)?|ascii|cp125\d|iso8859-\d+")
"""In these encodings, the byte 10 is always a line break."""

Runner = Callable[[Sequence[Callable[[], ParsedFile | None]]], list[ParsedFile | None]]


@dataclass(frozen=True)
class RangedParser:
    """A `Parser` whose work can also be done by the parsers of its `ranges`."""

    whole: Parser
    ranges: list[Parser]

    def __call__(self, writer: PieceWriter) -> ParsedFile:
        return self.whole(writer)


def byte_ranges(source: Source, encoding: str) -> list[range]:
    """Ranges of whole lines that cover the file. There is one where it can't be cut."""
    with source.open() as file:
        size, starts = file.size(), [0]
        marks = range(RANGE_BYTES, size - RANGE_BYTES // 2, RANGE_BYTES)
        splittable = _SPLITTABLE.fullmatch(codecs.lookup(encoding).name)
        if marks and splittable and file.read(2) != _GZIP:
            for mark in marks:
                file.seek(mark)
                if (found := file.read(min(_SOUGHT_BYTES, RANGE_BYTES // 2)).find(b"\n")) >= 0:
                    starts.append(mark + found + 1)
    return [range(*ends) for ends in pairwise([*starts, size])]


def parse_files(run: Runner, parsers: list[Parser], writer: PieceWriter) -> list[ParsedFile]:
    """Each file, with its pieces under the prefix of `writer`. `run` runs a list of tasks."""

    def own(name: str) -> PieceWriter:
        return PieceWriter(writer.files, f"{writer.prefix}/{name}")

    tasks = [
        [
            partial(_attempt, one, own(f"{number}-ranges/{at}"))
            for at, one in enumerate(parser.ranges)
        ]
        if isinstance(parser, RangedParser)
        else [partial(parser, own(str(number)))]
        for number, parser in enumerate(parsers)
    ]
    results = iter(run([task for some in tasks for task in some]))
    parsed = [_joined([*islice(results, len(some))]) for some in tasks]
    if failed := [number for number, file in enumerate(parsed) if file is None]:
        for number in failed:
            writer.files.remove(f"{writer.prefix}/{number}-ranges")
        again = run([partial(parsers[number], own(str(number))) for number in failed])
        for number, file in zip(failed, again, strict=True):
            parsed[number] = file
    return [file for file in parsed if file]


def _attempt(parser: Parser, writer: PieceWriter) -> ParsedFile | None:
    try:
        return parser(writer)
    except InputError:
        return None


def _joined(results: list[ParsedFile | None]) -> ParsedFile | None:
    """A later range counts rows from its own start, so a warning of its would name a wrong one."""
    first, *later = ranges = [one for one in results if one] or [ParsedFile([], [])]
    if None in results or any(one.warnings for one in later):
        return None
    if not later:
        return first
    before = accumulate((one.last_row for one in ranges), initial=0)
    pieces = [
        replace(piece, rows_before=rows)
        for one, rows in zip(ranges, before, strict=False)
        for piece in one.pieces
        if isinstance(piece, ScratchPiece)
    ]
    skipped = sum((one.skipped for one in ranges), Counter[str]())
    return replace(first, pieces=[*pieces], skipped=skipped)
