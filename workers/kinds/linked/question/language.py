"""The syntax of `target` and `among`, as DuckDB parses it. No table is looked at here."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, get_args

import pyarrow as pa
from pydantic import TypeAdapter, ValidationError

from hopline.specs.times import Duration
from hopline.storage.graphs.question import Answer
from hopline.workers.kinds.linked.question.plan import Statistic, operand
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.expressions.checking import Node, checked, children, parse
from hopline.workers.tables.expressions.engine import (
    ExpressionError,
    connection,
    evaluate,
    naming,
    title_of,
)

MOST_TERMS = 32

_STATISTICS: dict[str, Statistic] = {name: name for name in get_args(Statistic)} | {"avg": "mean"}
_QUOTED = r"""'(?:[^']|'')*'|"(?:[^"]|"")*\""""
_NOT_SQL = re.compile(
    rf"{_QUOTED}|,\s*(?P<window>\d+ ?[a-z]+)\s*\)|(?P<counted>\bcount\s*\(\s*distinct\b)"
    r"|(?P<distinct>\bdistinct\s*\()",
    re.IGNORECASE,
)


class Name(NamedTuple):
    """One part of a path. `posts[OwnerUserId]` has a `link`."""

    text: str
    link: str | None = None


@dataclass(frozen=True)
class Call:
    """One statistic as it was written. Without a `statistic`, it is of the entity's own columns."""

    statistic: Statistic | None
    argument: Node
    window: str | None = None
    condition: Node | None = None


@dataclass(frozen=True)
class Parsed:
    sql: str
    """Its operands are the `calls`."""
    calls: list[Call]
    answer: Answer


def parse_target(text: str) -> Parsed:
    with naming(title_of("target", text)):
        tree = _tree(text)
        parsed = _split(tree)
        if tree.get("function_name", "").lower() == "distinct":
            parsed = Parsed(f'nullif("{operand(0)}", 0)::BIGINT', parsed.calls, "list")
        if not parsed.calls or not all(call.statistic for call in parsed.calls):
            raise ExpressionError(
                "a target is about what happens after the cutoff, so each table or column in it "
                "stands within count, sum, mean, min or max, as in count(orders) = 0."
            )
        if any(call.window for call in parsed.calls):
            raise ExpressionError("a target covers the horizon. Take its window out.")
        return parsed


def parse_among(text: str) -> Parsed:
    with naming(title_of("among", text)):
        parsed = _split(_tree(text))
        is_own = len(parsed.calls) == 1 and not parsed.calls[0].statistic
        if parsed.answer != "truth" and not is_own:
            raise ExpressionError("it must be true or false. Add a comparison, such as > 0.")
        return parsed


def _tree(text: str) -> Node:
    def as_sql(found: re.Match[str]) -> str:
        if found["window"]:
            return f", '{found['window']}')"
        return '"distinct"(' if found["distinct"] else found[0]

    try:
        return parse(_NOT_SQL.sub(as_sql, text))
    except ExpressionError as error:
        hint = 'A name that SQL has a use for, such as "order", goes in double quotes.'
        raise ExpressionError(f"{error} {hint}" if "syntax" in str(error) else error) from None


def _split(tree: Node) -> Parsed:
    calls: list[Call] = []

    def take(node: Node) -> Node | None:
        if _is_statistic(node):
            calls.append(_call(node))
        elif not _has_statistic(node) and any(references(node)):
            calls.append(Call(None, node))
        else:
            return None
        return column(operand(len(calls) - 1))

    sql = checked_text(replaced(tree, take))
    if len(calls) > MOST_TERMS:
        raise ExpressionError(f"it has more than {MOST_TERMS} statistics. Give fewer.")
    operands = {operand(at): (pa.nulls(0, pa.float64()), None) for at in range(len(calls))}
    kind = evaluate(sql, operands, 0).type
    if pa.types.is_boolean(kind) or is_text(kind):
        return Parsed(sql, calls, "text" if is_text(kind) else "truth")
    if not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise ExpressionError("it must give true or false, a number or text.")
    return Parsed(sql, calls, "number")


def _is_statistic(node: Node) -> bool:
    name = node.get("function_name", "").lower() if node["class"] == "FUNCTION" else ""
    if name == "count_star":
        raise ExpressionError("say which rows to count, as in count(orders).")
    return name in _STATISTICS


def _has_statistic(node: Node) -> bool:
    return _is_statistic(node) or any(map(_has_statistic, children(node)))


def _call(node: Node) -> Call:
    name = node["function_name"].lower()
    arguments = [one["expression"] for one in node.get("arguments", [])]
    if not 1 <= len(arguments) <= 2 or not any(references(arguments[0])):
        raise ExpressionError(f"{name}() takes a path, as in count(orders) or sum(orders.amount).")
    if any(map(_has_statistic, children(node))):
        raise ExpressionError(
            "one statistic can't stand within another. Name the whole path, as in "
            "sum(orders.lines.amount), and divide by count(orders) for the mean of an order."
        )
    if node.get("filter") and not any(references(node["filter"])):
        raise ExpressionError("its FILTER names no column. Text goes in single quotes.")
    if node["distinct"] and name != "count":
        raise ExpressionError(f"{name}() takes no DISTINCT. Only count() does.")
    written = (one.get("literal", {}).get("text") for one in arguments[1:])
    try:
        windows = [*map(TypeAdapter(Duration).validate_python, written)]
    except ValidationError:
        raise ExpressionError(
            f"the second argument of {name}() is a window: a whole number and a unit, "
            "as in count(orders, 90d)."
        ) from None
    statistic = "distinct" if node["distinct"] else _STATISTICS[name]
    return Call(statistic, arguments[0], next(iter(windows), None), node.get("filter"))


def checked_text(tree: Node) -> str:
    """Its SQL, unless that could read more than the columns that it is given."""
    return checked(_as_text(_without_zero_division(tree))).sql


def _without_zero_division(tree: Node) -> Node:
    """It gives null. DuckDB would give NaN, which it takes to be greater than any number."""

    def guard(node: Node) -> Node | None:
        if node.get("function_name") not in ("/", "//", "%"):
            return None
        left, right = map(_without_zero_division, children(node))
        return filled(f"a {node['function_name']} nullif(b, 0)", a=left, b=right)

    return replaced(tree, guard)


def path_of(node: Node) -> list[Name] | None:
    """Its parts, if the node is a name such as `posts[OwnerUserId].Score`."""
    if node["class"] == "COLUMN_REF":
        return [*map(Name, node["column_names"])]
    below = node["children"] if node["type"] in ("STRUCT_EXTRACT", "ARRAY_EXTRACT") else []
    if not below or not (start := path_of(below[0])):
        return None
    if node["type"] == "STRUCT_EXTRACT":
        return [*start, Name(below[1]["literal"]["text"])]
    links = below[1].get("column_names")
    return [*start[:-1], Name(start[-1].text, ".".join(links))] if links else None


def references(node: Node) -> Iterator[list[Name]]:
    if path := path_of(node):
        yield path
        return
    for child in children(node):
        yield from references(child)


def replaced(tree: Node, change: Callable[[Node], Node | None]) -> Node:
    """A copy, with what `change` gives in the place of the topmost nodes that it gives one for."""

    def copy(value: Any) -> Any:
        if isinstance(value, list):
            return [*map(copy, value)]
        if not isinstance(value, dict):
            return value
        new = change(value) if "class" in value else None
        return new or {key: copy(one) for key, one in value.items()}

    return dict(copy(tree))


def filled(template: str, **parts: Node) -> Node:
    """The tree of some SQL, with `parts` in the place of the names in it."""
    return replaced(parse(template), lambda node: parts.get(node.get("column_names", [""])[0]))


def column(name: str) -> Node:
    return parse("name") | {"column_names": [name]}


def _as_text(tree: Node) -> str:
    [(serialized,)] = connection().execute("SELECT json_serialize_sql('SELECT 1')").fetchall()
    query = json.loads(serialized)
    query["statements"][0]["node"]["select_list"] = [tree]
    [(sql,)] = (
        connection().execute("SELECT json_deserialize_sql(?)", [json.dumps(query)]).fetchall()
    )
    return str(sql).removeprefix("SELECT ")
