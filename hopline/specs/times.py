"""Spans of time such as `30d`, and moments such as `2024-01-31`, as options take them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_DURATION = re.compile(r"(\d{1,10}) ?(s|min|h|d|w|y)")
_LONGEST = timedelta(days=365_000)
_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def duration_microseconds(duration: str) -> int:
    if duration == "0":
        return 0
    found = _DURATION.fullmatch(duration)
    assert found
    return int(found[1]) * _SECONDS[found[2]] * 1_000_000


def moment_microseconds(moment: datetime) -> int:
    """Since 1970, in UTC."""
    return (moment - _EPOCH) // _MICROSECOND


def format_moment(microseconds: int) -> str:
    """As ISO 8601, and the date alone at midnight."""
    return (_EPOCH + microseconds * _MICROSECOND).isoformat().removesuffix("T00:00:00")


def _as_duration(value: Any) -> str:
    text = f"{value.total_seconds():.0f}s" if isinstance(value, timedelta) else str(value)
    found = _DURATION.fullmatch(text.strip().lower())
    if not found or not 0 < duration_microseconds(found[0]) <= _LONGEST // _MICROSECOND:
        raise ValueError(
            f"{text[:80]!r} is not a span of time. Give a whole number above 0 with s, min, h, d, "
            "w or y, as in 30d, of up to 1,000 years."
        )
    return found[1] + found[2]


def _as_gap(value: Any) -> str:
    is_zero = value == timedelta(0) or re.fullmatch(r"0+ ?[a-z]{0,3}", str(value).strip().lower())
    return "0" if is_zero else _as_duration(value)


def _as_cutoff(value: Any) -> datetime | str:
    return "latest" if str(value).strip().lower() == "latest" else _as_moment(value)


def _year_as_date(value: Any) -> Any:
    return f"{value}-01-01" if re.fullmatch(r"\d{4}", str(value)) else value


def _as_moment(value: Any) -> datetime:
    value = _year_as_date(value)
    try:
        moment = value if isinstance(value, date) else datetime.fromisoformat(str(value).strip())
        if not isinstance(moment, datetime):
            return datetime.combine(moment, time())
        return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise ValueError(
            f"{str(value)[:80]!r} is not a time. Write it as 2024-01-31 or 2024-01-31T12:00:00."
        ) from None


FirstDay = Annotated[date, BeforeValidator(_year_as_date)]
"""A date, or a year for its first day."""
Duration = Annotated[str, BeforeValidator(_as_duration)]
Gap = Annotated[str, BeforeValidator(_as_gap)]
"""A duration, or 0."""
Cutoff = Annotated[datetime | Literal["latest"], BeforeValidator(_as_cutoff)]
"""In UTC, without a zone."""
