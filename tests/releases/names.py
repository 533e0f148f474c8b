"""Every name that Hopline has, one to a line.

A line states one fact, such as that a flag exists or that it may be left out. So a later Hopline
keeps a release's promise if it has all the lines that the release's docs showed.
"""

import inspect
import io
import re
from contextlib import redirect_stdout, suppress

import hopline
from hopline.cli.main import main


def public_names(openapi):
    return sorted({*_command_line(), *_rest(openapi), *_python()})


def _help(*command):
    with redirect_stdout(io.StringIO()) as text, suppress(SystemExit):
        main([*command, "--help"])
    return text.getvalue().partition("\n\n")[2]


def _command_line():
    for command in re.findall(r"^ {4}(\S+)", _help(), re.MULTILINE):
        yield f"hopline {command}"
        entries = re.findall(r"^  (\S+(?: \S+)*)", _help(command), re.MULTILINE)
        for place in range(sum(not entry.startswith("-") for entry in entries)):
            yield f"hopline {command} takes argument {place}"
        for flag in (flag for entry in entries if entry[0] == "-" for flag in entry.split(", ")):
            name, _, value = flag.partition(" ")
            yield f"hopline {command} {name}"
            if not value:
                yield f"hopline {command} {name} takes no value"


def _rest(openapi):
    schemas = openapi["components"]["schemas"]
    for path, methods in openapi["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield route
            for parameter in operation.get("parameters", []):
                name = f"{route} {parameter['in']} {parameter['name']}"
                yield from _field(name, parameter["schema"], parameter["required"], schemas)
            if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
                yield from _fields(f"{route} body", body["schema"], schemas)


def _field(name, schema, required, schemas):
    yield name if required else f"{name} is optional"
    yield name
    if isinstance(schema.get("default"), str | int | float):
        yield f"{name} defaults to {schema['default']}"
    yield from _fields(name, schema, schemas)


def _fields(name, schema, schemas):
    """The fields and the choices under a JSON schema. A job's kind is part of its fields' names."""
    if "$ref" in schema:
        schema = schemas[schema["$ref"].rpartition("/")[2]]
    if kind := schema.get("properties", {}).get("kind", {}).get("const"):
        name = f"{name} {kind}"
    for choice in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{name} may be {choice}"
    for field, inner in schema.get("properties", {}).items():
        yield from _field(f"{name}.{field}", inner, field in schema.get("required", []), schemas)
    nested = [schema.get("items"), schema.get("additionalProperties")]
    for inner in [*schema.get("anyOf", []), *schema.get("oneOf", []), *nested]:
        if isinstance(inner, dict):
            yield from _fields(name, inner, schemas)


def _python():
    exported = {f"hopline.{name}": getattr(hopline, name) for name in hopline.__all__}
    for name, thing in (exported | {"hopline.open()": type(hopline.open("unused"))}).items():
        yield name
        if not inspect.isclass(thing):
            yield from _parameters(name, thing)
        elif issubclass(thing, Exception):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-1])
        else:
            yield from _members(name, thing)


def _members(name, cls):
    special = {"__enter__", "__exit__", "__matmul__"}
    if name != "hopline.open()":
        special.add("__init__")
    for member, value in inspect.getmembers(cls):
        if member in special or not member.startswith("_"):
            yield f"{name}.{member}"
            if inspect.isfunction(value):
                yield from _parameters(f"{name}.{member}", value)


def _parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is parameter.VAR_KEYWORD:
            yield f"{name} takes options"
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            yield f"{name}({parameter.name})"
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name}({parameter.name}) is argument {place}"
        if parameter.default is not parameter.empty:
            yield f"{name}({parameter.name}) is optional"
        if isinstance(parameter.default, str | int | float):
            yield f"{name}({parameter.name}) defaults to {parameter.default}"
