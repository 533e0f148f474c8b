"""The second pass: each table's columns as one stored matrix, with NaN for what is missing.

Numbers are stored as they were given, and a category as one code. Scaling is left for the end of a
path, so that sums and extremes are of the user's own units.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, row_slices
from hopline.storage.arrays import chunked as arrays
from hopline.workers.ingest.columns import read_column, respelled
from hopline.workers.ingest.roles import InputTable, InputTables
from hopline.workers.kinds.linked.ingest.converting import Conversion, convert_columns
from hopline.workers.kinds.linked.ingest.measures import MeasureReader
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import TableSchema
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import nulls
from hopline.workers.tables.as_text import as_names, marked_null
from hopline.workers.tables.bad_values import relocated
from hopline.workers.tables.encoders.categories import CategoryEncoder
from hopline.workers.tables.encoders.numbers import ScalarEncoder
from hopline.workers.tables.encoders.random import RandomEncoder
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.formats.pieces import Batch

_UNSEEN = -1
"""The code of a category that has no feature."""


def encode_rows(
    table: TableSchema, values: Mapping[str, pa.Array], rows: int, missing: Counter[str]
) -> Float32s:
    """The stored form of some rows. A column that isn't in `values` is missing."""
    out = np.empty((rows, table.stored_width), np.float32)
    out[:, table.measure_span(0).start :] = np.nan
    for encoder, span in table.spans():
        given, own = values.get(encoder.column, pa.nulls(rows)), out[:, span]
        with relocated(int, encoder.column):
            if isinstance(encoder, ScalarEncoder):
                own[:, 0] = encoder.read(given)
                absent = np.isnan(own[:, 0])
            elif isinstance(encoder, CategoryEncoder):
                names = as_names(given)
                places, other = encoder.places(names), len(encoder.values)
                own[:, 0] = np.where(places < 0, other if encoder.pooled else _UNSEEN, places)
                absent = nulls(names)
            else:
                absent = encoder.fill(given, own)
        own[absent] = np.nan
        missing[encoder.column] += int(np.count_nonzero(absent))
    return out


def store_values(
    context: Context, stored: TableFiles, scratch: str, tables: InputTables, rows: dict[str, int]
) -> dict[str, Counter[str]]:
    """Gives the missing values of each column, by table."""
    conversions = []
    for name, table in stored.schema.tables.items():
        key, shape = f"{stored.table(name)}/values", (table.stored_width,)
        if table.encodes_ids or not table.stored_width:
            values = _encoded_ids(stored, table) if table.stored_width else ()
            arrays.save_stream(stored.files, key, (rows[name], *shape), np.float32, values)
            continue
        own = tables[name]
        table = table if own.rules.known is None else as_spelled_in(own, table)
        readers = [MeasureReader.of_files(measure, own) for measure in table.measures]
        names = [encoder.column for encoder in table.encoders]
        columns = [*dict.fromkeys(chain(names, *(reader.types for reader in readers)))]
        encode = partial(_encode_batch, table, readers, own.spec.null)
        added = rows[name] - own.table.rows
        conversions.append(Conversion(own, columns, encode, key, np.float32, shape, added, np.nan))
    counts = convert_columns(context, "Encoding columns", f"{scratch}/values", conversions)
    return {one.own.name: missing for one, missing in zip(conversions, counts, strict=True)}


def as_spelled_in(own: InputTable, table: TableSchema) -> TableSchema:
    """With the names, decimal marks and order of dates that these files have."""
    encoders = []
    for encoder in table.encoders:
        assert not isinstance(encoder, RandomEncoder)
        name = find_name([*own.features], encoder.column) or encoder.column
        with naming_table(own.name), own.table.blaming(name):
            encoders.append(respelled(encoder, read_column(own.table, name, own.spec)))
    return TableSchema(**dict(table) | {"encoders": encoders})


def _encode_batch(
    table: TableSchema,
    readers: list[MeasureReader],
    null: list[str],
    batch: Batch,
    missing: Counter[str],
) -> Float32s:
    values = {name: marked_null(column, null) for name, column in batch.items()}
    out = encode_rows(table, values, len(next(iter(batch.values()))), missing)
    for place, reader in enumerate(readers):
        reader.fill(values, out[:, table.measure_span(place)])
    return out


def _encoded_ids(stored: TableFiles, table: TableSchema) -> Iterator[Float32s]:
    ids = stored.ids(table.name).to_arrow()
    for span in row_slices(len(ids), table.stored_width):
        yield encode_rows(table, {"id": ids[span]}, span.stop - span.start, Counter())
