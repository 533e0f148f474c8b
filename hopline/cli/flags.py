"""Command-line flags, made from the fields of the specs."""

from argparse import SUPPRESS, Action, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from typing import Any, get_args, get_origin

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from hopline.cli.placeholders import placeholder
from hopline.specs.base import Spec
from hopline.specs.compute import ComputeSpec
from hopline.specs.graph import INPUT_OPTIONS
from hopline.specs.request import option_name

_PREFIX = "option:"


class _Once(Action):
    """For an input, where a second one that replaced the first would drop a file in silence."""

    def __call__(self, parser: ArgumentParser, given: Namespace, value: Any, *flag: Any) -> None:
        if self.dest in given:
            parser.error(f"{self.option_strings[0]} can be given only once. Leave one out.")
        setattr(given, self.dest, value)


def add_config_flag(parser: ArgumentParser) -> None:
    meaning = "A TOML file of options, laid out as a job's body. A flag replaces the file's value."
    parser.add_argument(
        "--config",
        dest=_PREFIX + "config",
        action=_Once,
        default=SUPPRESS,
        metavar="FILE",
        help=meaning,
    )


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
        "dest": _PREFIX + name,
        "default": SUPPRESS,
        "required": info.is_required(),
        "help": help_text(info).replace("%", "%%"),
    }
    if info.annotation in (bool, bool | None):
        action = "store_true" if info.default is False else BooleanOptionalAction
        return settings | {"action": action}
    metavar = placeholder(name, info.annotation)
    single = _Once if field in INPUT_OPTIONS else "store"
    return settings | {"action": "append" if _repeats(info) else single, "metavar": metavar}


def help_text(info: FieldInfo) -> str:
    text = " ".join((info.description or "").split())
    if _repeats(info):
        return f"{text} May be repeated."
    if info.is_required() or info.default is None or info.annotation is bool:
        return text
    default = info.default
    shown = default.human_readable().replace(".0", "") if isinstance(default, ByteSize) else default
    return f"{text} Default: {shown}."


def given_options(arguments: Namespace) -> dict[str, Any]:
    """The options that the user typed, by their names in Python."""
    return {
        name.removeprefix(_PREFIX): value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }


def given_compute(arguments: Namespace) -> ComputeSpec:
    """The resources that the flags and the environment name."""
    given = given_options(arguments)
    return ComputeSpec.with_environment(
        {name: given[name] for name in ComputeSpec.model_fields if name in given}
    )


def _repeats(info: FieldInfo) -> bool:
    kinds = (info.annotation, *get_args(info.annotation))
    return any(get_origin(kind) in (list, dict) for kind in kinds)
