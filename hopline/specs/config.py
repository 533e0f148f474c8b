"""`--config FILE`: a job's body as TOML, from which a command takes the sections that it needs."""

import difflib
import glob
import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from hopline.errors import InputError
from hopline.specs.base import Spec
from hopline.specs.compute import ComputeSpec
from hopline.specs.inputs import changed_inputs
from hopline.specs.request import BaseRequest, option_name
from hopline.specs.requests import REQUESTS

MAX_CONFIG_BYTES = 1 << 20

Options = dict[str, Any]


def with_config(
    request: type[BaseRequest], name: str | None, options: Options
) -> tuple[str, Options]:
    """The first argument and the flat options of a command, over those of the file `config`."""
    given = dict(options)
    if (path := given.pop("config", None)) is not None:
        body = _load(os.fspath(path))
        name = body.get("name") if name is None else name
        found = _options_for(request, body, Path(path).parent)
        if isinstance(found.get("tables"), dict) and isinstance(given.get("tables"), dict):
            given["tables"] = _merged_tables(found["tables"], given["tables"])
        given = found | given
    if name is None:
        raise InputError('Give a name as the first argument, or as name = "..." in the config.')
    return name, given


def _load(path: str) -> Options:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise InputError(f"Can't read the config {path}: {error.strerror}.") from None
    if len(content) > MAX_CONFIG_BYTES:
        raise InputError(f"The config {path} is past the limit of {MAX_CONFIG_BYTES:,} bytes.")
    try:
        body = tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise InputError(f"The config {path} is not TOML in UTF-8: {error}. Correct it.") from None
    _check_keys(body, REQUESTS.values(), path, "")
    return body


def _check_keys(section: Options, specs: Iterable[type[Spec]], path: str, title: str) -> None:
    """Refuse a key that none of `specs` has, even in a section that this command doesn't need."""
    known = {key: info.annotation for spec in specs for key, info in spec.model_fields.items()}
    for key, value in section.items():
        if key not in known:
            raise InputError(_unknown_key(key, [*known], path, title))
        inner, annotation = f"{title}.{key}".lstrip("."), known[key]
        if _is_spec(annotation):
            below = {inner: value}
        elif any(map(_is_spec, get_args(annotation))) and isinstance(value, dict):
            below = {f"{inner}.{name}": table for name, table in value.items()}
        else:
            continue
        for heading, table in below.items():
            if isinstance(table, dict):
                nested: list[Any] = [*filter(_is_spec, (annotation, *get_args(annotation)))]
                _check_keys(table, nested, path, heading)
            elif _is_spec(annotation):
                raise InputError(f"In {path}, {key} is a section. Put its keys below [{heading}].")


def _is_spec(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Spec)


def _unknown_key(key: str, known: list[str], path: str, title: str) -> str:
    start = f"{path} has an unknown key {key[:80]!r} {f'in [{title}]' if title else 'at its top'}."
    spelled = key[:80].lower().replace("-", "_")
    if spelled in {*ComputeSpec.model_fields, "store"}:
        return f"{start} Give it as --{spelled}, or as the variable HOPLINE_{spelled.upper()}."
    for section, spec in (group for one in REQUESTS.values() for group in one.groups().items()):
        for field in spec.model_fields:
            if spelled in (field, option_name(spec, field)) and spelled not in known:
                return f"{start} Write it as {field}, below [{section}]."
    if nearest := difflib.get_close_matches(spelled, known, 1):
        return f"{start} Did you mean {nearest[0]}?"
    return f"{start} Check its spelling, or leave it out."


def _options_for(request: type[BaseRequest], body: Options, folder: Path) -> Options:
    groups = request.groups()
    own = request.model_fields.keys() - {*groups, *BaseRequest.model_fields}
    options = {key: value for key, value in body.items() if key in own}
    for key, spec in groups.items():
        for field, value in body.get(key, {}).items():
            if field not in request.withheld:
                options[option_name(spec, field)] = value
    return options | changed_inputs(options, lambda _, __, given: _from_folder(folder, given))


def _from_folder(folder: Path, address: Any) -> Any:
    if not isinstance(address, str):
        return address  # for the spec to refuse
    if not address or "://" in address or address.startswith(("/", "~")) or folder == Path():
        return address
    is_pattern = glob.escape(address) != address and not os.path.exists(folder / address)  # noqa: PTH110 - never raises
    return f"{glob.escape(str(folder)) if is_pattern else folder}/{address}"


def _merged_tables(configured: Options, given: Options) -> Options:
    """A frame or a path takes the place of one table's file, and the table keeps its links."""
    merged = dict(configured)
    for name, table in given.items():
        earlier = configured.get(name)
        keeps_options = isinstance(earlier, dict) and not isinstance(table, dict)
        merged[name] = configured[name] | {"path": table} if keeps_options else table
    return merged
