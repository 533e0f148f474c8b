"""A table: the pieces of all its files, read as one in batches of named columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.columns import ColumnType, Decimal
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.description import InputType
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import MIB, READING, TASK_BYTES
from hopline.workers.tables.arrow import from_texts, plain
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.formats.byte_ranges import parse_files
from hopline.workers.tables.formats.detect import plan_file
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_ends, fold, list_names
from hopline.workers.tables.formats.parquet import RowGroups
from hopline.workers.tables.formats.pieces import Batch, ParsedFile, Piece, PieceWriter
from hopline.workers.tables.sources import Source

BATCH_ROWS = 1 << 16
_WARNINGS = 10


@dataclass(frozen=True)
class _Span:
    address: str
    piece: Piece
    names: dict[str, str]
    """The file's own name for each column of the table."""
    constants: dict[str, str]
    """The columns that its path gives, as in `split=train/part-0.parquet`."""


@dataclass(frozen=True)
class Computed:
    """A column that no file has, made from some that they have."""

    inputs: list[str]
    compute: Callable[[Batch], pa.Array]


@dataclass(frozen=True)
class Table:
    address: str
    names: list[str]
    spans: list[_Span]
    headerless: bool = False
    complete: frozenset[str] = frozenset()
    decimal: Decimal | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    first: int = 0
    """Where this run of pieces starts in the whole table."""
    warnings: tuple[str, ...] = ()
    lists: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    unpaired: list[_Span] = field(default_factory=list)
    """As `ParsedFile` has these four."""
    computed: dict[str, Computed] = field(default_factory=dict)
    input_types: dict[str, InputType] = field(default_factory=dict)
    """Of the columns that `derive` and `where` have read."""

    @classmethod
    def from_files(
        cls,
        address: str,
        parsed: Sequence[tuple[Source, ParsedFile]],
        pairs: GraphSpec | None = None,
    ) -> Self:
        """With `pairs`, each file may have its own names for the two ends."""
        names: dict[str, None] = {}
        spans, unpaired, own_names, lists = [], [], [], set[str]()
        for source, file in parsed:
            constants = _partition(source, file)
            spelled = {fold(name): name for name in names}
            if pairs:
                ends = (_ends([*file.names, *constants], pairs), _ends([*names], pairs))
                spelled |= {fold(own): first for own, first in zip(*ends, strict=False)}
            own = {
                name if name in names else spelled.get(fold(name), name.strip()): name
                for name in [*file.names, *constants]
            }
            if len(own) < len(file.names) + len(constants):
                raise InputError(f"{source.address} has two columns of one name. Rename one.")
            names |= dict.fromkeys(own)
            own_names.append(own)
            lists |= {name for name, in_file in own.items() if in_file in file.lists}
            spans += [_Span(source.address, piece, own, constants) for piece in file.pieces]
            unpaired += [_Span(source.address, piece, own, {}) for piece in file.unpaired]
        for (source, file), own in zip(parsed, own_names, strict=True):
            if not file.sparse and len(own) < len(names):
                lacking = list_names([name for name in names if name not in own])
                raise InputError(
                    f"{source.address} lacks the columns {lacking}, which other files of {address} "
                    "have. Give every file the same header, or choose the files with a glob."
                )
        filled = [file for _, file in parsed if file.pieces]
        decimals = {file.decimal for file in filled if file.decimal}
        return cls(
            address,
            [*names],
            spans,
            any(file.headerless for file in filled),
            frozenset(name for name in names if all(name in file.complete for file in filled)),
            decimals.pop() if len(decimals) == 1 else None,
            sum((file.skipped for _, file in parsed), Counter()),
            warnings=tuple(warning for _, file in parsed for warning in file.warnings)[:_WARNINGS],
            lists=frozenset(lists),
            categories=frozenset(name.strip() for file in filled for name in file.categories),
            unpaired=unpaired,
        )

    @property
    def rows(self) -> int:
        return sum(span.piece.rows for span in self.spans)

    def own_type(self, name: str) -> ColumnType | None:
        """The type that the files give a column, where its values alone would suggest another."""
        return "category" if name in self.categories else None

    def task_bytes(self, names: list[str]) -> int:
        """What a task holds to read these columns, which may be very many or have long values."""
        wanted, page, groups = set(names), 0, 0
        for span in self.spans:
            if isinstance(piece := span.piece, RowGroups):
                own = (own for name, own in span.names.items() if name in wanted)
                page = max([page, *(piece.open_bytes.get(name, 0) for name in own)])
                groups = max(groups, piece.groups.stop)
        # A column has an encoder, and a record in Parquet's footer for each row group.
        columns = 1024 * (8 * len(names) + groups * len(self.names))
        return TASK_BYTES + max(page + columns - 8 * MIB, 0)  # any task has room for so much

    def runs(self, rows: int) -> list[Self]:
        """The table in runs of at most `rows` rows, or of one piece that can't be cut."""
        runs: list[Self] = []
        start = stop = self.first
        for span in self.spans:
            for piece in span.piece.cut(range(-stop % rows, span.piece.rows, rows)):
                if not runs or stop - start + piece.rows > rows:
                    runs.append(replace(self, spans=[], first=(start := stop)))
                runs[-1].spans.append(replace(span, piece=piece))
                stop += piece.rows
        return runs

    def batches(self, names: list[str], most_rows: int = BATCH_ROWS) -> Iterator[tuple[int, Batch]]:
        """Each batch's first row in the whole table, and its columns. `names` can't be empty."""
        inputs = (self.computed[name].inputs if name in self.computed else [name] for name in names)
        stored = [*dict.fromkeys(name for some in inputs for name in some)]
        for start, batch in self._stored_batches(stored, most_rows):
            for name in self.computed.keys() & names:
                with self.blaming(name, start):
                    batch[name] = self.computed[name].compute(batch)
            yield start, {name: batch[name] for name in names}

    def _stored_batches(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        start = self.first
        for span in self.spans:
            own = {name: span.names.get(name, "") for name in names}
            for size, found in span.piece.read([*own.values()], most_rows):
                checkpoint()
                for name, value in span.constants.items():
                    found[name] = pa.repeat(from_texts([value])[0], size)
                found |= {key: pa.nulls(size) for key in own.values() if key not in found}
                yield start, {name: plain(found[key]) for name, key in own.items()}
                start += size

    def where(self, row: int) -> str:
        """The file and the row in it, as a message starts."""
        row -= self.first
        for span in self.spans:
            if 0 <= row < span.piece.rows:
                return f"{span.address}, row {span.piece.row_numbers(np.array([row]))[0]}"
            row -= span.piece.rows
        return self.address

    @contextmanager
    def blaming(self, column: str, start: int = 0) -> Iterator[None]:
        """Say where a bad value lies, in a batch of `column` that starts at row `start`."""
        try:
            yield
        except BadValueError as error:
            place = self.where(start + error.position)
            raise InputError(
                f"{place}, column {quote(error.column or column)}: {error.reason}"
            ) from None


def open_table(
    context: Context, prefix: str, address: str, sources: list[Source], expected: Expected
) -> Table:
    """Parse the files of one table, with `prefix` in the store's scratch for their pieces."""
    parsers = [plan_file(source, expected) for source in sources]
    run = partial(context.run, f"Opening {expected.title}", limit=READING)
    parsed = parse_files(run, parsers, PieceWriter(context.store.files, prefix))
    pairs = expected.spec if expected.pairs else None
    return Table.from_files(address, list(zip(sources, parsed, strict=True)), pairs)


def _ends(names: list[str], spec: GraphSpec) -> list[str]:
    """The source and the target, or nothing if they are in doubt."""
    source, target = find_ends(names, spec)
    if source and target:
        return [source, target]
    return names if len(names) == 2 and not source and not target else []


def _partition(source: Source, file: ParsedFile) -> dict[str, str]:
    if source.columns:
        return {name: value for name, value in source.constants if name not in file.names}
    pairs = (folder.partition("=") for folder in source.name.split("/")[:-1])
    return {
        unquote(name): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, equals, value in pairs
        if name and equals and unquote(name) not in file.names
    }
