"""The choices and limits that apply to the columns of any table."""

from typing import Literal

ColumnType = Literal["number", "vector", "category", "tags", "text", "date"]
Scale = Literal["auto", "none", "rows", "standard"]
Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]
Quote = Literal["double", "backslash", "none"]
ShortRows = Literal["error", "pad"]

MAX_FEATURES = 1 << 16
