"""The choices and limits that apply to the columns of any table."""

from numbers import Integral
from typing import Any, Literal

ColumnType = Literal["number", "vector", "category", "tags", "text", "date"]
Scale = Literal["auto", "none", "rows", "standard"]
Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]
Quote = Literal["double", "backslash", "none"]
ShortRows = Literal["error", "pad"]

MAX_FEATURES = 1 << 16


def number_as_name(name: Any) -> Any:
    """The columns of a frame may be numbered, and a file's are always text."""
    return str(name) if isinstance(name, Integral) and not isinstance(name, bool) else name
