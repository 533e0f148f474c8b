"""A question with its names resolved. It is stored, and a newer graph for a model takes it whole.

Each formula's SQL names its operands `#0`, `#1` and so on.
"""

from typing import Literal

from hopline.storage.graphs.question import Answer
from hopline.storage.records import Record, RecordFile

Statistic = Literal["count", "sum", "mean", "min", "max", "distinct"]


class Step(Record):
    link: int
    is_hop: bool
    """A hop leads to the rows that link here, and a join to the row that is linked to."""


class Probe(Record):
    """A measure of the row that is reached by `depth` steps of a path, and then by some joins."""

    depth: int
    joins: tuple[int, ...]
    table: str
    measure: int
    """Its place among those of `table`."""


class RowFormula(Record):
    sql: str
    probes: list[Probe]


class Term(Record):
    """A statistic of the rows at the end of a path. With no steps, it is the entity's own value.

    Only the path of a list ends in a join, which leads to its items.
    """

    statistic: Statistic
    steps: list[Step]
    window: str | None = None
    value: RowFormula | None = None
    """A row for which it is null is left out. None where all rows are counted."""


class Formula(Record):
    title: str
    """As a message names it."""
    sql: str
    terms: list[Term]


class Plan(RecordFile):
    FILE = "question.json"

    target: Formula
    among: Formula | None
    answer: Answer


def operand(place: int) -> str:
    return f"#{place}"
