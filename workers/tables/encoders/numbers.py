"""Columns of numbers: how they are spelled, and how they are scaled."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from hopline._arrays import Float32s, Float64s, Mask
from hopline.specs.columns import Decimal
from hopline.workers.tables.arrow import floats, holds, is_text, nulls, without
from hopline.workers.tables.as_text import as_text, is_among, matches
from hopline.workers.tables.bad_values import BadValueError, refuse
from hopline.workers.tables.encoders.base import LARGEST, Column, Encoder

MISSING_WORDS = ["na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", r"\n", "-", "?", ""]
"""In a column of numbers, vectors or dates, these can mean nothing else."""
TAIL = 4.0
"""Under `--scale auto`, the number of spreads from the median past which growth is logarithmic."""

PER_DAY = {"s": 86400, "ms": 86400e3, "us": 86400e6, "ns": 86400e9}

TRUE, FALSE = ["true", "yes"], ["false", "no"]
_GAPS = " '\u00a0\u202f\u2019"
_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", "," + _GAPS), "comma": (",", "." + _GAPS)}


def is_numeric(kind: pa.DataType) -> bool:
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    return any(test(kind) for test in tests)


def present_text(values: pa.Array) -> pa.Array:
    """Trimmed text in lower case, null where a word says that the value is missing."""
    text = pc.utf8_lower(pc.utf8_trim_whitespace(as_text(values)))
    return without(text, is_among(text, MISSING_WORDS))


def plain_numbers(text: pa.Array) -> Float64s | None:
    """The numbers, if all are written as a program would write them."""
    try:
        # A cast that fails costs far more than one that works, so a few values go first.
        text[:256].cast(pa.float64())
        return floats(text)
    except pa.ArrowInvalid:
        return None


def parse_numbers(values: pa.Array, decimal: Decimal) -> tuple[Float64s, Mask]:
    """The numbers, with NaN for the missing and the unreadable, and which are unreadable."""
    readable = np.zeros(len(values), np.bool_)
    if pa.types.is_duration(values.type):
        values = values.cast(pa.int64())
    if is_numeric(values.type):
        return floats(values), readable
    text = as_text(values)
    if decimal == "point" or not holds(pc.match_substring(text, ".")).any():
        pointed = text if decimal == "point" else pc.replace_substring(text, ",", ".")
        if (numbers := plain_numbers(pointed)) is not None:
            return numbers, readable
    text = pc.replace_substring(present_text(text), "\u2212", "-")
    mark, gaps = _MARKS[decimal]
    whole = rf"(\d+|[1-9]\d{{0,2}}([{gaps}]\d{{3}})+)"
    valid = matches(text, rf"^[+-]?(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?|inf(inity)?)$")
    digits = pc.replace_substring_regex(without(text, ~valid), f"[{gaps}]", "")
    numbers = floats(pc.replace_substring(digits, mark, "."))
    numbers[is_among(text, TRUE)], numbers[is_among(text, FALSE)] = 1, 0
    return numbers, np.isnan(numbers) & ~nulls(text)


def as_numbers(values: pa.Array, decimal: Decimal) -> Float64s:
    """NaN stands for a missing value. Any other that isn't a finite number is refused."""
    numbers, unreadable = parse_numbers(values, decimal)
    advice = "Correct it, name it with --null if it means missing, or set --decimal."
    refuse(values, unreadable, f"is not a number. {advice}")
    refuse(values, np.abs(numbers) > LARGEST, "is infinite, or too large for float32. Correct it.")
    return numbers


def find_decimal(column: Column) -> Decimal:
    """The mark by which more of the column reads. `1,234` reads by both, and is refused."""
    if not is_text(next(column.read(), pa.nulls(0)).type):
        return "point"
    first = column.decimal or "point"
    other: Decimal = "comma" if first == "point" else "point"

    def failures(decimal: Decimal) -> int:
        return sum(column.map(lambda values: int(parse_numbers(values, decimal)[1].sum())))

    def refuse_commas(values: pa.Array) -> None:
        reason = "reads two ways. Give --decimal comma, or --decimal point if it has thousands."
        refuse(values, holds(pc.match_substring(as_text(values), ",")), reason)

    if failed := failures(first):
        return other if failures(other) < failed else first
    if column.decimal is None:
        try:
            list(column.map(refuse_commas))
        except BadValueError:
            if not failures(other):
                raise
    return first


class ScalarEncoder(Encoder):
    """(x - center) / spread, with its tails drawn in if `tail` is set, and then standardised."""

    center: float = 0
    spread: float = 1
    tail: float | None = None
    mean: float = 0
    deviation: float = 1

    def value_names(self) -> list[str]:
        return [self.column]

    @property
    def scales(self) -> bool:
        """Whether a row's feature depends on the values of other rows."""
        return bool(self.means or self.center or self.tail)

    @property
    def marks_missing(self) -> bool:
        return not self.missing  # standardised or not, 0 is its mean

    @abstractmethod
    def read(self, values: pa.Array) -> Float64s:
        """NaN stands for a missing value."""

    def fill(self, values: pa.Array, out: Float32s) -> Mask:
        return self._place(self.read(values), out)

    def encode_numbers(self, numbers: Float64s, out: Float32s) -> Mask:
        """As `encode`, of what `read` gave."""
        return self._finish(self._place(numbers, out), out)

    def _place(self, numbers: Float64s, out: Float32s) -> Mask:
        missing = np.isnan(numbers)
        scaled = _draw_in((numbers - self.center) / self.spread, self.tail)
        out[:, 0] = np.where(missing, 0, (scaled - self.mean) / self.deviation)
        return missing

    @staticmethod
    def fitted_fields(column: Column, batches: Iterable[Float64s]) -> dict[str, Any]:
        numbers, count = np.empty(column.rows), 0
        for batch in batches:
            present = batch[~np.isnan(batch)]
            numbers[count : count + len(present)] = present
            count += len(present)
        numbers = numbers[:count]
        fields: dict[str, Any] = {"column": column.name, "missing": column.examples - count}
        binary = ((numbers == 0) | (numbers == 1)).all()
        if not count or column.scale in ("none", "rows") or (binary and column.scale == "auto"):
            return fields
        # Sorted, the sums come out the same for every order of the rows.
        numbers.sort()
        fields["center"] = center = float(numbers[(count - 1) // 2] + numbers[count // 2]) / 2
        numbers -= center
        distances = numbers[numbers != 0]
        if not len(distances):
            return fields
        # 1.4826 median distances are one deviation of a normal distribution.
        typical = float(np.median(np.abs(distances, out=distances), overwrite_input=True))
        del distances
        fields["spread"] = spread = max(1.4826 * typical, 1e-100)
        fields["tail"] = tail = TAIL if column.scale == "auto" else None
        numbers /= spread
        _draw_in(numbers, tail)
        return fields | {"mean": float(numbers.mean()), "deviation": float(numbers.std()) or 1.0}


class NumberEncoder(ScalarEncoder):
    type: Literal["number"] = "number"
    decimal: Decimal = "point"
    days: bool = Field(default=False, exclude_if=lambda days: not days)
    """Whether durations are counted in days, and not in the file's own unit. It is stored only
    if set, since encoders are part of a graph's digest."""

    @classmethod
    def fit(cls, column: Column) -> Self:
        days = pa.types.is_duration(next(column.read(), pa.nulls(0)).type)
        unfitted = cls(column=column.name, decimal=find_decimal(column), days=days)
        fields = cls.fitted_fields(column, column.map(unfitted.read))
        return cls(decimal=unfitted.decimal, days=days, **fields)

    def read(self, values: pa.Array) -> Float64s:
        if self.days and pa.types.is_duration(values.type):
            return floats(values.cast(pa.int64())) / PER_DAY[values.type.unit]
        return as_numbers(values, self.decimal)


def _draw_in(numbers: Float64s, tail: float | None) -> Float64s:
    """In place. It keeps the order of the values, so it can be undone."""
    if tail is not None:
        far = np.flatnonzero((numbers > tail) | (numbers < -tail))
        numbers[far] = np.copysign(tail + np.log1p(np.abs(numbers[far]) - tail), numbers[far])
    return numbers
