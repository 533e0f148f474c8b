"""Command-line flags, made from the fields of the specs."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection, Iterator
from datetime import date
from typing import Any, Literal, get_args, get_origin

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from hopline.specs.base import Spec
from hopline.specs.graph import INPUT_OPTIONS
from hopline.specs.request import option_name

_OPTIONS = {
    "CLASS": ["label", "positive"],
    "DURATION": ["every", "horizon", "delay", "label_horizon", "time_step", "window"],
    "FOLDER": ["data_root"],
    "FORMAT": ["time_format"],
    "ID": ["exclude", "item", "only"],
    "MODEL": ["like"],
    "NAME": ["encoding", "host", "name"],
    "NAME=SQL": ["derive"],
    "NAME=TYPE": ["column"],
    "PATH": ["dataset", "documents", "edges", "nodes", "remove_edges", "remove_nodes"],
    "RULE": ["threshold"],
    "SECONDS": ["idle_timeout", "lease", "time_budget"],
    "SHARE": ["alpha", "dropout", "max_flips", "max_shrink"],
    "SQL": ["among", "target", "where"],
    "TABLE": ["predict"],
    "TABLE=PATH": ["remove_rows", "rows"],
    "TIME": ["as_of", "since"],
    "URL": ["database", "s3_prefix", "scheduler", "source_database"],
}
"""The options whose type says too little."""
_BY_OPTION = {option: word for word, options in _OPTIONS.items() for option in options}
_BY_TYPE = {ByteSize: "SIZE", date: "DATE", int: "N", float: "NUMBER"}


class _Once(Action):
    """For an input, where a second one that replaced the first would drop a file in silence."""

    def __call__(self, parser: ArgumentParser, given: Namespace, value: Any, *flag: Any) -> None:
        if self.dest in given:
            parser.error(f"{self.option_strings[0]} can be given only once. Leave one out.")
        setattr(given, self.dest, value)


def add_config_flag(parser: ArgumentParser) -> None:
    meaning = "A TOML file of options, laid out as a job's body. A flag replaces the file's value."
    parser.add_argument("--config", action=_Once, default=SUPPRESS, metavar="FILE", help=meaning)


def add_flags(parser: ArgumentParser, spec: type[Spec], skip: Collection[str] = ()) -> None:
    """A flag for each field. Values stay text, for the spec to check as it checks any other."""
    group = parser.add_argument_group((spec.__doc__ or "").partition(".")[0].lower())
    for field, info in spec.model_fields.items():
        if field not in skip and info.json_schema_extra != {"flag": False}:
            group.add_argument(flag_name(spec, field), **flag_settings(spec, field, info))


def flag_name(spec: type[Spec], field: str) -> str:
    return "--" + option_name(spec, field).replace("_", "-")


def flag_settings(spec: type[Spec], field: str, info: FieldInfo) -> dict[str, Any]:
    name = option_name(spec, field)
    settings = {
        "default": SUPPRESS,
        "required": info.is_required(),
        "help": help_text(info).replace("%", "%%"),
    }
    if info.annotation in (bool, bool | None):
        action = "store_true" if info.default is False else BooleanOptionalAction
        return settings | {"action": action}
    metavar = _placeholder(name, info.annotation)
    single = _Once if field in INPUT_OPTIONS else "store"
    return settings | {"action": "append" if _repeats(info) else single, "metavar": metavar}


def help_text(info: FieldInfo) -> str:
    text = " ".join((info.description or "").split())
    if _repeats(info):
        return f"{text} May be repeated."
    if (
        info.is_required()
        or info.default_factory
        or info.default is None
        or info.annotation is bool
    ):
        return text
    default = info.default
    shown = default.human_readable().replace(".0", "") if isinstance(default, ByteSize) else default
    return f"{text} Default: {shown}."


def _repeats(info: FieldInfo) -> bool:
    kinds = (info.annotation, *get_args(info.annotation))
    return any(get_origin(kind) in (list, dict) for kind in kinds)


def _placeholder(option: str, annotation: Any) -> str:
    """What stands for a flag's value in the help, such as `TIME` in `--as-of TIME`."""
    if option in _BY_OPTION:
        return _BY_OPTION[option]
    if option.endswith("_column"):
        return "COLUMN"
    parts = list(_parts(annotation))
    choices = [choice for part in parts if get_origin(part) is Literal for choice in get_args(part)]
    words = (word for kind, word in _BY_TYPE.items() if kind in parts)
    return "|".join(choices) or next(words, "TEXT")


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for part in get_args(annotation):
        yield from _parts(part)
