"""Formats that hold only pairs: Matrix Market, and networkx's adjacency lists and edge lists."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int64s, Mask
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import MAX_NODES
from hopline.workers.tables.arrow import from_numpy, from_texts, holds, to_numpy
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.lines import Lines, open_lines
from hopline.workers.tables.formats.pieces import Batch, ParsedFile, Piece, PieceWriter
from hopline.workers.tables.sources import Source

_BANNER = re.compile(
    r"%+MatrixMarket\s+matrix\s+coordinate\s+(pattern|real|double|integer)\s+(general|symmetric)",
    re.IGNORECASE,
)

_Rows = tuple[pa.Array, Int64s]
"""Lines that hold data, and the number of each."""


@dataclass(frozen=True)
class Counting(Piece):
    """A piece whose every column counts from `first`. It is stored nowhere."""

    first: int
    rows: int

    def read(self, names: list[str], most_rows: int) -> Iterator[tuple[int, Batch]]:
        for start in range(0, self.rows, most_rows):
            values = from_numpy(self.first + np.arange(start, min(start + most_rows, self.rows)))
            yield len(values), dict.fromkeys(names, values)

    def row_numbers(self, offsets: Int64s) -> Int64s:
        return offsets + 1


def _pair_options(source: Source, expected: Expected, kind: str) -> GraphSpec:
    if not expected.pairs:
        raise InputError(f"{source.address} is {kind}, which holds only pairs. Give it as --edges.")
    return expected.spec


def parse_matrix_market(source: Source, expected: Expected, writer: PieceWriter) -> ParsedFile:
    spec = _pair_options(source, expected, "a Matrix Market file")
    skipped, size, declared, entries = Counter[str](), None, 0, 0
    with open_lines(source, spec.encoding) as lines:
        if not (banner := _BANNER.search(first := lines.line())):
            raise InputError(
                f"{source.address} starts with {quote(first.strip())}. Of Matrix Market, only a "
                "coordinate matrix of real numbers or a pattern is read, general or symmetric."
            )
        names = [spec.source_column, spec.target_column]
        names += [] if banner[1].lower() == "pattern" else [spec.weight_column]
        for rows, numbers in _data_lines(lines, "%", 2, skipped):
            if size is None:
                size, declared = _matrix_size(rows[0].as_py(), source.address)
                rows, numbers = rows[1:], numbers[1:]
            entries += len(rows)
            batch = _entries(rows, numbers, names, size, source.address)
            writer.add(batch, numbers)
            if spec.directed and banner[2].lower() == "symmetric":
                apart = pc.not_equal(batch[names[0]], batch[names[1]])
                mirrored = batch | {names[0]: batch[names[1]], names[1]: batch[names[0]]}
                mirrored = {name: values.filter(apart) for name, values in mirrored.items()}
                writer.add(mirrored, numbers[to_numpy(apart)])
    if size is None or entries != declared:
        reason = f"it has {entries:,} entries, and its size line says {declared:,}"
        raise source.damaged("Matrix Market", "it has no size line" if size is None else reason)
    return ParsedFile(names, [*writer.finish()], skipped=skipped, unpaired=[Counting(1, size)])


def _matrix_size(line: str, address: str) -> tuple[int, int]:
    """The number of rows, and of entries."""
    found = re.fullmatch(r"([0-9]{1,18})\s+([0-9]{1,18})\s+([0-9]{1,18})", line)
    if not found or int(found[1]) != int(found[2]) or int(found[1]) > MAX_NODES:
        raise InputError(
            f"{address} has the size line {quote(line)}. Give a square matrix of at most "
            f"{MAX_NODES:,} rows, or a table whose two columns have different ids."
        )
    return int(found[1]), int(found[3])


def _entries(rows: pa.Array, numbers: Int64s, names: list[str], size: int, address: str) -> Batch:
    def check(good: Mask) -> None:
        for row in np.flatnonzero(~good)[:1]:
            raise InputError(
                f"{address}, row {numbers[row]}: {quote(rows[row].as_py())} is not {len(names)} "
                f"numbers that start with a row and a column from 1 to {size:,}. Correct it."
            )

    check(matches(rows, r"^\d{1,18}\s+\d{1,18}" + r"\s+\S+" * (len(names) - 2) + "$"))
    flat = pc.ascii_split_whitespace(rows).flatten()
    places = np.arange(0, len(flat), len(names))
    batch = {name: flat.take(from_numpy(places + at)) for at, name in enumerate(names)}
    for name in names[:2]:
        batch[name] = batch[name].cast(pa.int64())
        check((to_numpy(batch[name]) >= 1) & (to_numpy(batch[name]) <= size))
    return batch


def parse_adjacency_list(source: Source, expected: Expected, writer: PieceWriter) -> ParsedFile:
    """Each line is a source and then its targets, if it has any."""
    spec = _pair_options(source, expected, "an adjacency list")
    names, skipped = [spec.source_column, spec.target_column], Counter[str]()
    alone = PieceWriter(writer.files, f"{writer.prefix}/unpaired")
    with open_lines(source, spec.encoding) as lines:
        for rows, numbers in _data_lines(lines, "#", 1, skipped):
            rows = pc.replace_substring_regex(rows, r"\s+#\s.*", "")
            rows = pc.replace_substring_regex(rows, r"^(\S+):(\s|$)", r"\1 ")
            # Commas separate the ids of a line that has no spaces, or has one after each comma.
            commas = pc.match_substring_regex(rows, r"^\S+$|,\s")
            rows = pc.if_else(commas, pc.replace_substring(rows, ",", " "), rows)
            lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(rows))
            flat, lengths = lists.flatten(), to_numpy(pc.list_value_length(lists))
            starts = lengths.cumsum() - lengths
            sources = flat.take(from_numpy(np.repeat(starts, lengths - 1)))
            targets = flat.take(from_numpy(np.delete(np.arange(len(flat)), starts)))
            writer.add({names[0]: sources, names[1]: targets}, np.repeat(numbers, lengths - 1))
            alone.add(dict.fromkeys(names, flat.take(from_numpy(starts[lengths == 1]))))
    return ParsedFile(names, [*writer.finish()], skipped=skipped, unpaired=[*alone.finish()])


def parse_networkx_edges(source: Source, expected: Expected, writer: PieceWriter) -> ParsedFile:
    """Lines such as `a b {'weight': 2}`. As in networkx, an edge with no weight weighs 1."""
    spec = _pair_options(source, expected, "an edge list of networkx")
    names, skipped = [spec.source_column, spec.target_column], Counter[str]()
    weight, weighted = rf"^(?:.*[{{ ]'{re.escape(spec.weight_column)}': (?:np\.\w+\()?)", False
    with open_lines(source, spec.encoding) as lines:
        for rows, numbers in _data_lines(lines, "#", 1, skipped):
            found = pc.extract_regex(rows, r"^(?P<a>[^\s,]+)[\s,]+(?P<b>[^\s,]+)[\s,]+(?P<c>\{.*)")
            if found.null_count:
                row = int(to_numpy(found.is_null()).argmax())
                raise InputError(
                    f"{source.address}, row {numbers[row]}: {quote(rows[row].as_py())} is not two "
                    "ids and a dictionary. Save the edges with nx.to_pandas_edgelist(G).to_csv."
                )
            sources, targets, data = found.flatten()
            weights = pc.extract_regex(data, weight + r"(?P<weight>[^,})]+)").flatten()[0]
            weighted |= weights.null_count < len(weights)
            weights = pc.coalesce(as_text(weights), from_texts(["1"])[0])
            writer.add({names[0]: sources, names[1]: targets, spec.weight_column: weights}, numbers)
    names += [spec.weight_column] if weighted else []
    return ParsedFile(names, [*writer.finish()], skipped=skipped)


def _data_lines(lines: Lines, comment: str, first: int, skipped: Counter[str]) -> Iterator[_Rows]:
    while text := lines.chunk():
        rows = pc.ascii_trim_whitespace(pc.split_pattern(from_texts([text[:-1]]), "\n").flatten())
        comments = holds(pc.starts_with(rows, comment))
        empty = to_numpy(pc.binary_length(rows)) == 0
        skipped.update(empty=int(empty.sum()), comment=int(comments.sum()))
        if (kept := ~comments & ~empty).any():
            yield rows.filter(from_numpy(kept)), first + np.flatnonzero(kept)
        first += len(rows)
