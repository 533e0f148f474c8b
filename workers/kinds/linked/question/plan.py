"""A question with its names resolved. It is stored, and a newer graph for a model takes it whole.

Each formula's SQL names its operands `#0`, `#1` and so on.
"""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hopline.storage.arrays.chunked import damaged
from hopline.storage.backends.files import Files
from hopline.storage.graphs.question import Answer

PLAN_FILE = "question.json"
Statistic = Literal["count", "sum", "mean", "min", "max", "distinct"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class Step(_Record):
    link: int
    is_hop: bool
    """A hop leads to the rows that link here, and a join to the row that is linked to."""


class Probe(_Record):
    """A measure of the row that is reached by `depth` steps of a path, and then by some joins."""

    depth: int
    joins: tuple[int, ...]
    table: str
    measure: int
    """Its place among those of `table`."""


class RowFormula(_Record):
    sql: str
    probes: list[Probe]


class Term(_Record):
    """A statistic of the rows at the end of a path. With no steps, it is the entity's own value."""

    statistic: Statistic
    steps: list[Step]
    window: str | None = None
    value: RowFormula | None = None
    """A row for which it is null is left out. None where all rows are counted."""


class Formula(_Record):
    title: str
    """As a message names it."""
    sql: str
    terms: list[Term]


class Plan(_Record):
    target: Formula
    among: Formula | None
    answer: Answer

    @classmethod
    def load(cls, files: Files, data: str) -> Self:
        try:
            return cls.model_validate_json(files.read(f"{data}/{PLAN_FILE}").tobytes())
        except (FileNotFoundError, ValidationError):
            raise damaged(files, f"{data}/{PLAN_FILE}", "is missing or unreadable") from None

    def save(self, files: Files, data: str) -> None:
        files.create(f"{data}/{PLAN_FILE}", self.model_dump_json().encode())


def operand(place: int) -> str:
    return f"#{place}"
