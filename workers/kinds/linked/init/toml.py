"""A guessed config as TOML, with each doubt as a comment above its option."""

import textwrap
from typing import Any

import tomlkit
from tomlkit.items import Table

from hopline.workers.kinds.linked.init.choices import SUGGESTED

_WIDTH = 98
_FIRST = 4
_TAKE_ONE = "No label is predicted. Take one of these questions, or give --target and --horizon."
_HEADING = "Guessed by hopline init. Check what is UNSURE, then: hopline run NAME --config FILE"


def as_toml(
    config: dict[str, Any], doubts: list[dict[str, Any]], questions: list[dict[str, str]]
) -> str:
    heading = [_HEADING, *_first_doubts(doubts)]
    of_model = [doubt for doubt in doubts if doubt["option"] == "label_horizon"]
    doubts = [doubt for doubt in doubts if doubt not in of_model]

    def section(table: str | None, options: dict[str, Any]) -> Table:
        return _section(options, [doubt for doubt in doubts if doubt["table"] == table])

    options = dict(config["graph"])
    tables = {name: section(name, own) for name, own in options.pop("tables").items()}
    document = tomlkit.document()
    for line in (line for text in heading for line in _lines(text)):
        document.add(tomlkit.comment(line))
    document.add(tomlkit.nl())
    graph = section(None, options).add("tables", tables)
    document.update(graph=graph, model=_section(config["model"], of_model))
    if "question" in config:
        document["question"] = config["question"]
    return tomlkit.dumps(document) + _suggestions(questions)


def _suggestions(questions: list[dict[str, str]]) -> str:
    lines = ["", f"# {_TAKE_ONE}"] if questions else []
    for question in questions:
        lines += ["", *(f"# {one}" for one in tomlkit.dumps({"question": question}).splitlines())]
    return "".join(f"{line}\n" for line in lines)


def _first_doubts(doubts: list[dict[str, Any]]) -> list[str]:
    """Where the few that matter most are, if there are many. `doubts` are in that order."""
    places = (".".join(filter(None, [one["table"], one["option"]])) for one in doubts)
    first = ", ".join([*dict.fromkeys(places)][:_FIRST])
    return [f"These matter most: {first}."] if len(doubts) > _FIRST else []


def _lines(message: str) -> list[str]:
    """TOML has no way to write a control character in a comment."""
    text = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in message)
    return textwrap.wrap(text, _WIDTH, subsequent_indent="  ")


def _section(options: dict[str, Any], doubts: list[dict[str, Any]]) -> Table:
    section = tomlkit.table(is_super_table=False)
    for option in {**options, **{doubt["option"]: None for doubt in doubts}}:
        for message in (doubt["message"] for doubt in doubts if doubt["option"] == option):
            for line in _lines(f"UNSURE: {message}"):
                section.add(tomlkit.comment(line))
        if isinstance(value := options.get(option), dict):
            section[option] = tomlkit.inline_table()
            section[option].update(value)
        elif option in options:
            section[option] = value
        elif option in SUGGESTED:
            section.add(tomlkit.comment(f"{option} = {SUGGESTED[option]}"))
    return section
