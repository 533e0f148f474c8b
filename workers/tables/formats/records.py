"""JSON: one record to a line, a list of records, or one object from id to value."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.tables.arrow import from_numpy, is_list
from hopline.workers.tables.as_text import json_column
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.lines import CHUNK, MAX_LINE, Lines, open_lines
from hopline.workers.tables.formats.names import check_count, find_ends, find_name, fold
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter
from hopline.workers.tables.sources import Source

MAX_DEPTH = 8
_BATCH_CHARACTERS = 1 << 20
_BATCH_CELLS = 1 << 20
_SPACE = re.compile(r"\s*")

Record = dict[str, Any]


class NestedColumnError(InputError):
    def __init__(self, address: str, row: int, column: str) -> None:
        super().__init__(address, row, column)
        self.address, self.row, self.column = address, row, column

    def __str__(self) -> str:
        return (
            f"{self.address}, row {self.row}: {quote(self.column)} is nested too deeply for a "
            "feature, as a list of objects or lists. Leave it out with --ignore-column."
        )


class _Values:
    """Gives the values inside a large JSON text one by one. `json` parses each."""

    def __init__(self, lines: Lines) -> None:
        self.lines, self.row, self.consumed = lines, 1, 0
        self._text, self._at = "", 0
        self._decode = json.JSONDecoder().raw_decode

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._refill():
                return self._text[self._at : self._at + 1]

    def expect(self, choices: str) -> str:
        found = self.peek()
        if not found or found not in choices:
            raise self.fault(f"the JSON is broken: {' or '.join(choices)} should come next")
        self._at += 1
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, stop = self._decode(self._text, self._at)
                # A number at the very end of the text may go on in the next chunk.
                if stop + 32 < len(self._text) or not self._refill():
                    self.consumed += stop - self._at
                    self._at = stop
                    return value
            except RecursionError:
                raise self.too_deep() from None
            except UnicodeError:
                raise
            except ValueError as error:
                if not self._refill():
                    reason = getattr(error, "msg", error)
                    raise self.fault(f"the JSON is broken: {reason}") from None

    def fault(self, reason: str) -> InputError:
        return InputError(f"{self.lines.address}, row {self.row}: {reason}. Correct the record.")

    def too_deep(self) -> InputError:
        return self.fault(f"it is nested past the limit of {MAX_DEPTH} objects and one list")

    def _refill(self) -> bool:
        if len(self._text) - self._at > MAX_LINE:
            raise self.fault(f"it is broken, or past the limit of {MAX_LINE:,} characters")
        if more := self.lines.read(CHUNK):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)


class _Batch:
    """Records by column. A column holds only the cells that were given, since keys may be many."""

    def __init__(self) -> None:
        self.numbers: list[int] = []
        self.columns: dict[str, dict[int, Any]] = defaultdict(dict)

    def add(self, record: Record, number: int) -> None:
        row, columns = len(self.numbers), self.columns
        for name, cell in record.items():
            columns[name][row] = cell
        self.numbers.append(number)

    def write(self, writer: PieceWriter) -> set[str]:
        """Gives the names of the columns that hold lists."""
        batch = {name: self._column(cells) for name, cells in self.columns.items()}
        writer.add(batch, np.array(self.numbers, np.int64))
        return {name for name, values in batch.items() if is_list(values.type)}

    def _column(self, cells: dict[int, Any]) -> pa.Array:
        values = json_column([*cells.values()])
        if len(values) == len(self.numbers):
            return values
        places = np.full(len(self.numbers), -1)
        places[[*cells]] = np.arange(len(cells))
        return values.take(from_numpy(places, places < 0))


def parse_json(source: Source, expected: Expected, writer: PieceWriter) -> ParsedFile:
    spec, pairs = expected.spec, expected.pairs
    stem = source.name.rpartition("/")[2].partition(".")[0] if not pairs else ""
    mapping = _is_mapping(source, spec, pairs)
    names: dict[str, None] = {}
    batch, lists = _Batch(), set[str]()
    ignored = {fold(name).removeprefix(f"{expected.title}.") for name in spec.ignore_column}
    with open_lines(source, spec.encoding) as lines:
        values = _Values(lines)
        for record in _entries(values, spec, stem, pairs) if mapping else _records(values):
            batch.add(flat := _flatten(record, values, ignored), values.row)
            if not flat.keys() <= names.keys():
                names |= dict.fromkeys(flat)
                check_count(len(names), source.address)
            cells = len(batch.numbers) * len(batch.columns)
            if values.consumed > _BATCH_CHARACTERS or cells > _BATCH_CELLS:
                lists |= batch.write(writer)
                batch, values.consumed = _Batch(), 0
        lists |= batch.write(writer)
    return ParsedFile([*names], [*writer.finish()], sparse=True, lists=frozenset(lists))


def _is_mapping(source: Source, spec: GraphSpec, pairs: bool) -> bool:
    """One object is a record if more follow it, or if it names the id or both ends."""
    with open_lines(source, spec.encoding) as lines:
        head = lines.read(MAX_LINE).lstrip()
    if not head.startswith("{") or re.search(r"\.(jsonl|ndjson)", source.name.lower()):
        return False
    try:
        first, stop = json.JSONDecoder().raw_decode(head)
    except (ValueError, RecursionError):
        return True
    named = all(find_ends([*first], spec)) if pairs else find_name([*first], spec.id_column)
    return not head[stop:].strip() and not named


def _records(values: _Values) -> Iterator[Any]:
    if values.peek() == "[":
        yield from (values.value() for _ in _members(values, "[", "]"))
        return
    while values.peek():
        yield values.value()
        values.row += 1


def _entries(values: _Values, spec: GraphSpec, stem: str, pairs: bool) -> Iterator[Record]:
    """A value is a column named after the file or, in a table of pairs, lists the targets."""
    for _ in _members(values, "{", "}"):
        key = values.value()
        values.expect(":")
        value = values.value()
        if pairs:
            # An empty list stays one, so that its key is a node.
            for target in value if isinstance(value, list) and value else [value]:
                yield {spec.source_column: key, spec.target_column: target}
        else:
            name = stem if stem not in ("", spec.id_column) else "value"
            yield (value if isinstance(value, dict) else {name: value}) | {spec.id_column: key}


def _members(values: _Values, opening: str, closing: str) -> Iterator[None]:
    """Stops before each member of the outermost list or object."""
    values.expect(opening)
    if values.peek() == closing:
        values.expect(closing)
    else:
        yield
        while values.expect("," + closing) == ",":
            values.row += 1
            yield
    if values.peek():
        raise values.fault("more text follows the end of the JSON")


def _flatten(
    record: Any, values: _Values, ignored: set[str], prefix: str = "", depth: int = 1
) -> Record:
    """An object inside a record gives columns such as `address.city`."""
    if not isinstance(record, dict):
        raise values.fault('it is not an object such as {"id": "a"}')
    if depth > MAX_DEPTH:
        raise values.too_deep()
    flat: Record = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, values, ignored, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, list) and not {list, dict}.isdisjoint(map(type, value)):
            if fold(prefix + key) not in ignored:
                raise NestedColumnError(values.lines.address, values.row, prefix + key)
            flat[prefix + key] = json.dumps(value)  # which an expression can still read
        else:
            flat[prefix + key or "Unnamed: 0"] = value
    return flat
