"""Fitting a stored graph's scaling again, to some of its nodes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hopline._arrays import Float32s, Float64s, Integers, slices
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.workers.ingest.columns import fitting_need
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.tables.encoders.base import Column, Encoder, Moments
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.encoders.numbers import ScalarEncoder


@dataclass(frozen=True)
class Rescaling:
    """From X as `old` made it to X as `new` would have."""

    features: Array
    numbers: Array | None
    old: Encoders
    new: Encoders

    def bytes_for(self, rows: int) -> int:
        """What it takes to read that many rows, and to store or to measure them."""
        return (rows + self.features.chunks[0]) * (16 * self.old.width + 8 * len(self.old.numbers))

    def read(self, rows: Integers) -> Float32s:
        stored = self.features.read_rows(rows)
        numbers = self.numbers.read_rows(rows).T if self.numbers else ()
        kept = dict(zip(self.old.numbers, numbers, strict=True))
        out = np.empty((len(rows), self.new.width), np.float32)
        spans = zip(self.old.spans(), self.new.spans(), strict=True)
        for place, ((old, source), (new, target)) in enumerate(spans):
            if isinstance(new, ScalarEncoder) and place in kept:
                new.encode_numbers(kept[place], out[:, target])
            else:
                out[:, target] = _unstandardised(old, stored[:, source])[:, : new.width]
                new.standardise(out[:, target])
                if new.width < old.width:
                    new.mark(_unstandardised(old, stored[:, source])[:, -1] > 0, out[:, target])
        return out


def refit(context: Context, graph: Graph, rows: Integers) -> Rescaling | None:
    """None if the encoders have learnt nothing from the other nodes that can be taken back."""
    old, features = Encoders.load(graph.files, graph.manifest.data), graph.features()
    if old.scale_rows:
        return None
    numbers = graph.numbers() if old.numbers else None
    kept = {place: column for column, place in enumerate(old.numbers)}
    tasks = [
        partial(_refit_scalar, encoder, numbers, kept[place], rows)
        if numbers and place in kept
        else partial(_recount_missing, encoder, features, span.stop - 1, rows)
        for place, (encoder, span) in enumerate(old.spans())
    ]
    plain = context.run("Fitting columns", tasks, fitting_need(len(rows)))
    new = old.model_copy(update={"columns": plain})
    standard = any(encoder.means for encoder in old.columns)
    if not numbers and not standard and new.width == old.width:
        return None
    rescaling = Rescaling(features, numbers, old, new)
    return _standardised(context, rescaling, rows) if standard else rescaling


def _refit_scalar(encoder: Encoder, numbers: Array, column: int, rows: Integers) -> Any:
    scope = Column(encoder.column, lambda: iter(()), len(rows), len(rows))
    scope = replace(scope, scale="standard" if encoder.means else "auto")
    spelling = encoder.model_dump(exclude=set(ScalarEncoder.model_fields))
    fields = ScalarEncoder.fitted_fields(scope, _read_column(numbers, column, rows))
    return type(encoder)(**spelling | fields)


def _recount_missing(encoder: Encoder, features: Array, last: int, rows: Integers) -> Any:
    missing = 0
    if encoder.missing:
        mean, deviation = (encoder.means[-1], encoder.deviations[-1]) if encoder.means else (0, 1)
        flags = _read_column(features, last, rows)
        missing = sum(int((flag * deviation + mean > 0.5).sum()) for flag in flags)
    fields = {"missing": missing, "means": [], "deviations": []}
    return type(encoder)(**encoder.model_dump() | fields)


def _read_column(array: Array, column: int, rows: Integers) -> Iterator[Float64s]:
    panel, offset = divmod(column, array.chunks[1])
    for block in range(array.grid[0]):
        span = array.span(block)
        first, last = np.searchsorted(rows, [span.start, span.stop])
        if last > first:
            yield array.read_chunk((block, panel))[rows[first:last] - span.start, offset]


def _standardised(context: Context, plain: Rescaling, rows: Integers) -> Rescaling:
    step, origin = plain.features.chunks[0], plain.read(rows[:1])[0].astype(np.float64)
    tasks = [partial(_measure, plain, rows[span], origin) for span in slices(len(rows), step)]
    need = Need(plain.bytes_for(step), held=8 * len(rows) + 16 * len(tasks) * len(origin))
    sums, squares = np.sum(context.run("Measuring features", tasks, need), axis=0)
    moments = Moments(origin, sums, squares, len(rows))
    columns: list[Any] = [
        type(encoder)(**encoder.model_dump() | moments.fields(span))
        for encoder, span in plain.new.spans()
    ]
    return replace(plain, new=plain.new.model_copy(update={"columns": columns}))


def _measure(plain: Rescaling, rows: Integers, origin: Float64s) -> Float64s:
    offsets = plain.read(rows) - origin
    return np.stack([offsets.sum(0), np.einsum("ij,ij->j", offsets, offsets)])


def _unstandardised(encoder: Encoder, stored: Float32s) -> Float32s:
    """Exact for features of 0 and 1, and to the rounding of float32 for vectors and text."""
    if not encoder.means:
        return stored
    means, deviations = np.array([encoder.means, encoder.deviations], np.float32)
    values: Float32s = stored * deviations + means
    if encoder.type in ("category", "tags"):
        return np.rint(values, out=values)
    if encoder.missing:
        missing = values[:, -1] > 0.5
        values[missing], values[:, -1] = 0, missing
    return values
