"""Whether an expression depends on its row alone, by DuckDB's own parse tree and catalogue."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

from hopline.specs.tables import did_you_mean
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.databases.connection import literal
from hopline.workers.tables.expressions.engine import ExpressionError, connection
from hopline.workers.tables.formats.names import find_name

Node = dict[str, Any]
"""One expression of the tree, as `json_serialize_sql` gives it."""
Use = Literal["text", "code", "value"]
"""What is asked of a column: only text will do; or it is joined or matched as a code is, so that a
number's digits matter; or its value is needed."""

MAX_LENGTH = 4096
MAX_DEPTH = 64
_MAX_GROWTH = 100_000

_PLAIN = {
    "BETWEEN", "CASE", "CAST", "COLLATE", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT",
    "FUNCTION", "LAMBDA", "OPERATOR", "TYPE",
}  # fmt: skip
_REFUSED = {"SUBQUERY": "a subquery", "WINDOW": "a window function", "STAR": "* or COLUMNS"}
_BARE_SELECT = {"type", "cte_map", "select_list", "from_table", "aggregate_handling"}
_NOT_OF_A_ROW = {"index_key", "json_serialize_plan", "version"}
"""The catalogue calls these consistent, though they read DuckDB's own state."""
_DISTANCES = re.compile(r".*levenshtein|editdist3|jaro.*")
"""Their work is the product of two lengths, and nothing can stop it within a row."""
_LISTS = {"range", "generate_series", "list_resize", "array_resize"}
_JOINS = {"||", "concat", "concat_ws"}
_MATCHES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"}
_FUNCTIONS = """SELECT function_name, function_type, stability, parameters, parameter_types,
return_type, macro_definition FROM duckdb_functions()"""


@dataclass(frozen=True)
class Expression:
    """One that has been checked."""

    sql: str
    columns: dict[str, Use]
    """Those that it names, spelled as it has them."""


@dataclass(frozen=True)
class _Overload:
    kind: str
    stability: str | None
    parameters: list[str]
    types: list[str | None]
    returns: str | None
    macro: str | None

    @property
    def is_steady(self) -> bool:
        """Functions of zoned times count as steady only within a query, but the zone is fixed."""
        zoned = any("TIME ZONE" in str(kind) or "TZ" in str(kind) for kind in self.signature)
        within_query = self.stability == "CONSISTENT_WITHIN_QUERY"
        return self.stability == "CONSISTENT" or (within_query and zoned and bool(self.types))

    @property
    def signature(self) -> list[str | None]:
        return [*self.types, self.returns]


def parse(sql: str) -> Node:
    """The tree of one expression. Nothing in it has been checked but its size."""
    if len(sql) > MAX_LENGTH:
        raise ExpressionError(f"it is past the limit of {MAX_LENGTH:,} characters.")
    if not sql.replace("\n", "").replace("\r", "").replace("\t", "").isprintable():
        raise ExpressionError("it has a character that can't be printed. Take that out.")
    # These are the brackets that it is run in.
    query = literal(f"SELECT ({sql}\n)")
    serialized = f"SELECT json_serialize_sql({query}, skip_null := true, skip_empty := true)"
    too_deep = ExpressionError(f"it is nested past the limit of {MAX_DEPTH} levels.")
    try:
        found = json.loads(connection().execute(serialized).fetchall()[0][0])
    except RecursionError:
        raise too_deep from None
    if found["error"]:
        reason = found["error_message"].partition("\n")[0][:200]
        raise ExpressionError(f"it isn't one SQL expression: {reason}.")
    [select, *others] = (statement["node"] for statement in found["statements"])
    bare = select.keys() <= _BARE_SELECT and select["from_table"]["type"] == "EMPTY"
    if others or not bare or len(select["select_list"]) != 1:
        raise ExpressionError("it isn't one SQL expression.")
    level = [tree := select["select_list"][0]]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in children(node)]
    if level:
        raise too_deep
    return dict(tree)


def children(node: Node) -> Iterator[Node]:
    """The expressions just below one, in their order."""
    for value in node.values():
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, dict):
                yield from [one] if "class" in one else children(one)


@lru_cache(maxsize=1024)
def checked(sql: str, table: str = "") -> Expression:
    """A column may be written with the name of its `table` before it."""
    uses: dict[str, set[Use]] = defaultdict(set)
    tree = parse(sql)
    for path, use in check_row(tree):
        own = path[1:] if len(path) > 1 and path[0].casefold() == table.casefold() else path
        uses[find_name([*uses], own[0]) or own[0]].add(use)
    order: tuple[Use, ...] = ("value", "code", "text")
    return Expression(sql, {name: min(found, key=order.index) for name, found in uses.items()})


def check_row(node: Node, use: Use = "value") -> list[tuple[list[str], Use]]:
    """Refuse a tree that reaches past its row. Gives the parts of each column's name in it."""
    kind, below = node["class"], [*children(node)]
    if kind not in _PLAIN:
        what = _REFUSED.get(kind, f"a {kind.lower().replace('_', ' ')}")
        raise ExpressionError(f"it has {what}, and may use only the columns of its own row.")
    if kind == "COLUMN_REF":
        return [(node["column_names"], use)]
    if kind == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
        bound = {path[0].casefold() for path, _ in check_row(node["lhs"])}
        return [one for one in check_row(node["expr"]) if one[0][0].casefold() not in bound]
    found: list[tuple[list[str], Use]] = []
    if kind == "FUNCTION":
        # In name.lower(), the column comes before the function.
        chained = [step for step in node["qualified_name"]["path"][:-1] if step != "main"]
        _check_function(node["function_name"].lower(), len(below) + bool(chained))
        if _growth(node) > _MAX_GROWTH:
            raise ExpressionError("it may make values that are too large. Give small constants.")
        if _DISTANCES.fullmatch(node["function_name"].lower()) and any(map(_is_long, below)):
            raise ExpressionError("it takes too long to compare text that it has made so long.")
        found += [(chained, "value")] if chained else []
    for place, child in enumerate(below, len(found)):
        found += check_row(child, _use(node, below, place))
    return found


@cache
def _catalogue() -> dict[str, list[_Overload]]:
    found = defaultdict(list)
    for name, *fields in connection().execute(_FUNCTIONS).fetchall():
        found[name.lower()].append(_Overload(*fields))
    return dict(found)


@cache
def _check_function(name: str, arguments: int) -> None:
    if name not in _catalogue():
        raise ExpressionError(f"there is no function {quote(name)}. {_nearest_function(name)}")
    usable = [one for one in _catalogue()[name] if one.kind in ("scalar", "macro")]
    if not usable:
        raise ExpressionError(
            f"{name.removesuffix('_star')}() reads more than one row, and it may use only its own."
        )
    until_today = (name, arguments) == ("age", 1)
    if name in _NOT_OF_A_ROW or until_today or not all(map(_is_of_a_row, usable)):
        raise ExpressionError(
            f"{name}() depends on more than its row, such as the clock, chance or a setting. "
            "The same row must always give the same value."
        )


def _nearest_function(name: str) -> str:
    hint = did_you_mean(name, _catalogue())
    return hint if hint.startswith("Did") else "DuckDB's manual lists them."


def _is_of_a_row(overload: _Overload) -> bool:
    if overload.macro is None:
        return overload.is_steady
    try:
        return all(path[0] in overload.parameters for path, _ in check_row(parse(overload.macro)))
    except (ExpressionError, RecursionError):
        return False


def _use(node: Node, below: list[Node], place: int) -> Use:
    if node["class"] == "FUNCTION":
        name = node["function_name"].lower()
        kinds = {one.types[place] for one in _catalogue()[name] if place < len(one.types)}
        is_text = "VARCHAR" in kinds and kinds <= {"VARCHAR", "BLOB"}
        return "code" if name in _JOINS else "text" if is_text else "value"
    cast = node.get("type_expr", {}).get("type_name", "").upper() in ("VARCHAR", "TEXT")
    matched = node["type"] in _MATCHES and any(_constant(one, "STRING") for one in below)
    return "code" if cast or matched or node["type"].endswith("_NULL") else "value"


def _constant(node: Node, kind: str) -> str | None:
    found = node.get("literal", {})
    return str(found.get("text", "")) if found.get("kind") == kind else None


def _is_long(node: Node) -> bool:
    repeats = node["class"] == "LAMBDA" or node.get("function_name", "").lower() in _LISTS
    return repeats or _growth(node) > 10 or any(map(_is_long, children(node)))


def _growth(node: Node) -> float:
    """By how many times text may grow in the functions that DuckDB's limit on memory misses."""
    below, own = [*children(node)], 1.0
    match node.get("function_name", "").lower(), below[::-1]:
        case "lpad" | "rpad", [_, length, *_]:
            own = float(_constant(length, "INTEGER") or "inf")
        case "replace" | "regexp_replace", _:
            texts = [_constant(one, "STRING") for one in below[-2 if len(below) < 3 else 1 :][:2]]
            old, new = (100 if text is None else max(len(text), 1) for text in [*texts, "", ""][:2])
            own = max(new / old, 1) if None not in texts else 100
        case "printf" | "format", [*_, pattern]:
            text = _constant(pattern, "STRING") or "*"
            widths = map(float, re.findall(r"\d+", text))
            own = float("inf") if re.search(r"\*|\{[^}]*\{", text) else max([1, *widths])
        case "repeat", [count, *_]:
            own = float(_constant(count, "INTEGER") or 1000)
    return own * max(map(_growth, below), default=1)
