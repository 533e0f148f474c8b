"""What a model's manifest records of the rows that it has and the version before it didn't."""

from pydantic import BaseModel


class NewColumn(BaseModel, frozen=True):
    """A column, a link or a time in those rows, beside the rows that they were set against."""

    name: str
    type: str
    of: str
    """Which rows these are, such as "new rows"."""
    rows: int
    missing: float
    missing_before: float
    unseen: float
    unseen_before: float
    median: float | None = None
    """Of a number. That of a date or a time is in days since 1970."""
    median_before: float | None = None
    fault: str | None = None
    """How it is broken, as a sentence."""
