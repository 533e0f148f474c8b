"""The numbers that a question reads of each row. They are stored after the features' values.

So updates and versions carry them as they do any column. Labels need all digits, so a float64 is
stored as three float32 that add up to it.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import pyarrow as pa

from hopline._arrays import Float32s, Float64s
from hopline.errors import InputError
from hopline.workers.ingest.opening import input_type
from hopline.workers.ingest.roles import InputTable
from hopline.workers.kinds.linked.ingest.roles import naming_table
from hopline.workers.kinds.linked.schema import MEASURE_WIDTH, Measure
from hopline.workers.tables.arrow import floats
from hopline.workers.tables.as_text import as_ids
from hopline.workers.tables.expressions.derivation import Derivation
from hopline.workers.tables.expressions.inputs import TEXT
from hopline.workers.tables.formats.pieces import Batch


class MeasureReader:
    """Of one measure in one table. `keys` are its id and its links, which are text."""

    def __init__(
        self, measure: Measure, table: str, columns: list[str], keys: set[str | None]
    ) -> None:
        planned = Derivation.plan(table, {}, [measure.sql], columns, [])
        self._formula = replace(planned.conditions[0], title=f"The question's {measure.sql}")
        self._keys, self._planned = keys, planned
        self.types = dict.fromkeys(self._formula.inputs, TEXT)

    @classmethod
    def of_files(cls, measure: Measure, own: InputTable) -> Self:
        with naming_table(own.name):
            reader = cls(measure, own.name, own.table.names, {own.id, *own.links.values()})
            for name in {*reader._formula.typed_inputs()} - reader._keys:
                chosen = own.features.get(name)
                reader.types[name] = input_type(own.table, name, own.spec, chosen, measure.types)
        return reader

    def fill(self, batch: Batch, out: Float32s) -> None:
        given = batch | {name: as_ids(batch[name]) for name in self.types if name in self._keys}
        derivation = replace(self._planned, types=self.types)
        values = derivation.values(self._formula, given, np.arange(len(out)))
        rest = as_numbers(values, self._formula.title)
        with np.errstate(over="ignore", invalid="ignore"):
            for part in range(MEASURE_WIDTH):
                out[:, part] = rest
                rest -= out[:, part]


def as_numbers(values: pa.Array, title: str) -> Float64s:
    """With NaN for null, and 1 for true."""
    if values.null_count == len(values):
        return np.full(len(values), np.nan)
    kind, types = values.type, pa.types
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        raise InputError(
            f"{title}: text or a date stands where a number or a condition is needed. Count it, "
            "or compare it, as in count(orders) FILTER (WHERE status = 'paid')."
        )
    return floats(values)
