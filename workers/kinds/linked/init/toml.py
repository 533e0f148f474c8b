"""A guessed config as TOML, with each doubt as a comment above its option."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

_WIDTH = 100
_HEADING = "# Guessed by hopline init. Check what is UNSURE, then: hopline run NAME --config FILE"


def as_toml(config: dict[str, Any], doubts: list[dict[str, Any]]) -> str:
    graph = dict(config["graph"])
    lines, tables = [_HEADING], graph.pop("tables")
    lines += _section("graph", graph, [one for one in doubts if one["table"] is None])
    for name, options in tables.items():
        own = [one for one in doubts if one["table"] == name]
        lines += _section(f"graph.tables.{_key(name)}", options, own)
    lines += _section("model", config["model"], [])
    return "\n".join(lines) + "\n"


def _section(title: str, options: dict[str, Any], doubts: list[dict[str, Any]]) -> Iterator[str]:
    yield from ("", f"[{title}]")
    for option in {**options, **{doubt["option"]: None for doubt in doubts}}:
        for doubt in doubts:
            if doubt["option"] == option:
                text = _escaped(f"UNSURE: {doubt['message']}")
                yield from textwrap.wrap(
                    text, _WIDTH, initial_indent="# ", subsequent_indent="#   "
                )
        if option in options:
            yield f"{option} = {_value(options[option])}"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_key(key)} = {_value(one)}" for key, one in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return '"' + _escaped(value.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _escaped(text: str) -> str:
    return "".join(one if one.isprintable() else f"\\U{ord(one):08X}" for one in text)
