"""Results as a notebook shows them."""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

import yaml

_ROWS = 20
_COLUMNS = 12
_CHARACTERS = 400
_FOLDED = {
    "report",
    "options",
    "training",
    "propagation",
    "per_class",
    "confusion_matrix",
    "request",
}


class Shown(dict[str, Any]):
    """A result: a dictionary like any other, which a notebook shows as tables."""

    def _repr_html_(self) -> str:
        return _html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle of it opens without Hopline."""
        return dict, (dict(self),)


# PyYAML goes by the exact class, and would refuse or tag what it doesn't know.
for _dumper in (yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(Shown, _dumper.represent_dict)


def _html(value: Any) -> str:
    if isinstance(value, Mapping):
        rows = (f"<tr><th>{_text(key)}</th>{_cell(key, item)}</tr>" for key, item in value.items())
        return _table([row for row, _ in zip(rows, range(2 * _ROWS), strict=False)], len(value))
    if isinstance(value, list) and value and all(isinstance(item, Mapping) for item in value):
        return _table([*_records(value[:_ROWS])], len(value) + 1)
    if isinstance(value, list):
        more = f", and {len(value) - _ROWS:,} more" if len(value) > _ROWS else ""
        lines = any(isinstance(item, list) or len(str(item)) > 40 for item in value[:_ROWS])
        return ("<br>" if lines else ", ").join(map(_html, value[:_ROWS])) + more
    return _text(value)


def _records(records: list[Mapping[str, Any]]) -> Iterator[str]:
    keys = [*{key: None for record in records for key in record}][:_COLUMNS]
    yield f"<tr>{''.join(f'<th>{_text(key)}</th>' for key in keys)}</tr>"
    for record in records:
        yield f"<tr>{''.join(_cell(key, record.get(key), True) for key in keys)}</tr>"


def _cell(key: str, value: Any, in_a_row: bool = False) -> str:
    content = _html(value)
    if content.startswith("<table") and (in_a_row or key in _FOLDED):
        content = f"<details><summary>{len(value):,} entries</summary>{content}</details>"
    return f'<td style="text-align:left">{content}</td>'


def _table(rows: list[str], total: int) -> str:
    more = f"<tr><td>and {total - len(rows):,} more</td></tr>" if total > len(rows) else ""
    return f"<table>{''.join(rows)}{more}</table>" if rows else ""


def _text(value: Any) -> str:
    text = "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
    # A notebook would typeset what lies between two dollar signs.
    shown = escape(text[:_CHARACTERS]).replace("$", "<span>$</span>")
    return shown + ("..." if len(text) > _CHARACTERS else "")
