"""The numbers that a question reads of each row. They are stored after the features' values.

So updates and versions carry them as they do any column. Labels need all digits, so a float64 is
stored as three float32 that add up to it.
"""

from dataclasses import replace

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
    """Of one measure in one table's files. Ids and links are text."""

    def __init__(self, measure: Measure, own: InputTable) -> None:
        self._keys, title = {own.id, *own.links.values()}, f"The question's {measure.sql}"
        with naming_table(own.name):
            planned = Derivation.plan(own.name, {}, [measure.sql], own.table.names, [])
            self._formula = replace(planned.conditions[0], title=title)
            self.types = dict.fromkeys(self._formula.inputs, TEXT)
            for name in {*self._formula.typed_inputs()} - self._keys:
                chosen = own.features.get(name)
                self.types[name] = input_type(own.table, name, own.spec, chosen, measure.types)
        self._derivation = replace(planned, types=self.types)

    def fill(self, batch: Batch, out: Float32s) -> None:
        given = batch | {name: as_ids(batch[name]) for name in self._keys & self.types.keys()}
        values = self._derivation.values(self._formula, given, np.arange(len(out)))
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
