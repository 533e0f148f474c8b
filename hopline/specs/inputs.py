"""Finding the inputs among options, whether they come from a config, from Python or in a job."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

from hopline.specs.base import Spec
from hopline.specs.tables import TableSpec

S = TypeVar("S", bound=Spec)
Change = Callable[[str, str, Any], Any]
"""Takes a name for a file, such as `nodes-2`, a title, such as `nodes[1]`, and the input."""

_LISTED = ("edges", "nodes", "dataset", "documents", "remove_edges", "remove_nodes")
_BY_TABLE = ("tables", "rows", "remove_rows")


def with_addresses(spec: S, change: Callable[[str], str]) -> S:
    """The same, with the address of each input changed, in its groups too."""
    given = {key: value for key, value in spec if value}
    groups = {
        key: with_addresses(one, change) for key, one in given.items() if isinstance(one, Spec)
    }
    changed = changed_inputs(given, lambda _, __, address: change(address))
    return spec.model_copy(update=groups | changed)


def changed_inputs(options: Mapping[str, Any], change: Change) -> dict[str, Any]:
    """The options that have inputs, with each changed. One is an address, or a table in memory."""
    changed: dict[str, Any] = {}
    for option in (*_LISTED, *_BY_TABLE):
        value = options.get(option)
        if option in _BY_TABLE and isinstance(value, dict):
            each = partial(_in_table, change) if option == "tables" else change
            changed[option] = {
                name: each(f"{option}-{at}", repr(name), one)
                for at, (name, one) in enumerate(value.items(), 1)
            }
            continue
        each = partial(_in_pair, change) if option in _BY_TABLE else change
        if isinstance(value, list | tuple):
            changed[option] = [
                each(f"{option}-{at + 1}", f"{option}[{at}]" if len(value) > 1 else option, one)
                for at, one in enumerate(value)
            ]
        elif value is not None:
            changed[option] = each(option, option, value)
    return changed


def _in_table(change: Change, name: str, title: str, table: Any) -> Any:
    """A linked table is its options, or just its input."""
    if isinstance(table, TableSpec):
        return table.model_copy(update={"path": change(name, title, table.path)})
    if isinstance(table, dict):
        return table | {"path": change(name, title, table["path"])} if "path" in table else table
    return change(name, title, table)


def _in_pair(change: Change, name: str, title: str, pair: Any) -> Any:
    """For `TABLE=PATH`. Anything else stays as it is, for the spec to refuse."""
    if not isinstance(pair, str):
        return pair
    table, equals, path = pair.partition("=")
    return f"{table}{equals}{change(name, title, path)}"
