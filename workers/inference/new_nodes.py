"""A request's nodes and edges, read by the rules that read the graph's own tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.specs.propagation import Direction
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import Graph
from hopline.workers.kinds.edge_list.ingest.loops import are_empty_loops
from hopline.workers.kinds.edge_list.score.kernels import Factors, Numbers
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import as_text, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import LARGEST
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.cells import json_column
from hopline.workers.tables.formats.names import fold, list_names

Record = dict[str, Any]
Cells = dict[tuple[str, str], Any]
"""A record's values by their role and, where a role has many columns, their name."""

MAX_VALUES = 1 << 24
"""The most features, over all the nodes of a request."""
_MAX_DEPTH = 8


@dataclass(frozen=True)
class EncodedNodes:
    ids: list[str]
    """Those that were asked about. Any that `--unknown-nodes add` made follow in `features`."""
    features: Factors
    sources: Numbers
    targets: Numbers
    """Rows of the grown graph, whose new nodes come last."""
    weights: Factors
    unknown: list[str]
    """The ends of edges that were no node."""
    groups: list[str | None]
    subgroups: list[str | None]
    """For each of `ids`, if the graph has groups."""
    known: Numbers = field(default_factory=lambda: np.empty(0, np.int32))
    """The stored rows of the last of `ids`, which the graph has already."""

    def rows(self, stored: int) -> Numbers:
        """The row of each of `features` in a graph that had `stored` nodes."""
        fresh = np.arange(stored, stored + len(self.features) - len(self.known), dtype=np.int32)
        return np.insert(fresh, len(self.ids) - len(self.known), self.known)

    def entries(self, direction: Direction, directed: bool) -> tuple[Numbers, Numbers, Factors]:
        """The rows, columns and weights that the edges add to an adjacency."""
        rows, columns = (self.targets, self.sources)[:: 1 if direction == "in" else -1]
        mirrored = (rows != columns) & (not directed)
        return (
            np.concatenate([rows, columns[mirrored]]),
            np.concatenate([columns, rows[mirrored]]),
            np.concatenate([self.weights, self.weights[mirrored]]),
        )


class NewNodeReader:
    def __init__(self, graph: Graph, encoders: Encoders) -> None:
        self.ids, self._options = graph.ids(), graph.manifest.options
        self._encoders, self._width = encoders, encoders.width
        self._columns = {one.column: one for one in self._encoders.columns if one.type != "random"}
        self._grouping = [role for role in ("group", "part") if self._options.get(f"{role}_column")]
        roles = ["id", "label", "split", *self._grouping]
        self.node_roles = Roles(graph, "nodes", roles, [*self._columns])
        self._edge_roles = Roles(graph, "edges", ["source", "target", "weight"], [])

    def read(self, request: NewNodes) -> EncodedNodes:
        nodes = [self.node_roles.sort(node) for node in request.nodes]
        edges = [self._edge_roles.sort(edge) for edge in request.edges]
        ids = unused_ids(self.ids, nodes)
        ends = [
            as_id(edge.get((role, "")), f"The {role} of edge {number}")
            for number, edge in enumerate(edges, 1)
            for role in ("source", "target")
        ]
        pairs, unknown = self._rows_of(ends, ids)
        weights = np.array([_weight(edge, n) for n, edge in enumerate(edges, 1)], np.float32)
        kept = pairs.min(1) >= 0
        added = unknown if kept.all() else []
        kept &= ~are_empty_loops(pairs[:, 0], pairs[:, 1], weights)
        features = self.encode([*ids, *added], nodes + [{}] * len(added))
        groups, parts = (self._names(role, nodes) for role in ("group", "part"))
        return EncodedNodes(
            ids, features, pairs[kept, 0], pairs[kept, 1], weights[kept], unknown, groups, parts
        )

    def _names(self, role: str, nodes: list[Cells]) -> list[str | None]:
        if role not in self._grouping:
            return [None] * len(nodes)
        given = json_column([node.get((role, "")) for node in nodes])
        given = marked_null(given, self._options["null"])
        return list(as_text(given).to_pylist())

    def _rows_of(self, ends: list[str], ids: list[str]) -> tuple[Numbers, list[str]]:
        """Each edge's two rows, with -1 for an end that is dropped."""
        rows, rule = self.ids.find_text(ends), self._options["unknown_nodes"]
        new = {node: row for row, node in enumerate(ids, len(self.ids))}
        strangers = np.flatnonzero(rows < 0).tolist()
        unknown = [*dict.fromkeys(ends[end] for end in strangers if ends[end] not in new)]
        if unknown and rule == "error":
            raise InputError(
                f"Edges lead to ids that neither the graph nor the request has: "
                f"{list_names(unknown)}. List them in nodes, or leave those edges out."
            )
        if rule == "add":
            new |= {node: row for row, node in enumerate(unknown, len(self.ids) + len(ids))}
        rows[strangers] = [new.get(ends[end], -1) for end in strangers]
        return rows.reshape(-1, 2), unknown

    def encode(self, ids: list[str], nodes: list[Cells]) -> Factors:
        check_size(len(ids), self._width)
        given = {name for node in nodes for role, name in node if role == "feature"}
        values = {
            name: self._column(name, [node.get(("feature", name)) for node in nodes])
            for name in given
        }
        if not self._columns:
            values[self._encoders.columns[0].column] = from_texts(ids)
        if not ids:
            return np.empty((0, self._width), np.float32)
        try:
            return self._encoders.encode(values, np.empty((len(ids), self._width), np.float32))
        except BadValueError as error:
            where = f"Node {quote(ids[error.position])}, column {quote(error.column)}"
            raise InputError(f"{where}: {error.reason}") from None

    def _column(self, name: str, cells: list[Any]) -> pa.Array:
        if getattr(self._columns[name], "decimal", None) == "comma":
            # A JSON number is no text, so the file's decimal mark must not change it.
            cells = [repr(c).replace(".", ",") if isinstance(c, float) else c for c in cells]
        return marked_null(json_column(cells), self._options["null"])


def check_size(nodes: int, features: int) -> None:
    if nodes * features > MAX_VALUES:
        raise InputError(
            f"{nodes:,} nodes of {features:,} features are more than {MAX_VALUES:,} values. "
            "Score fewer at a time, or use hopline apply."
        )


def unused_ids(known: IdIndex, nodes: list[Cells]) -> list[str]:
    ids = new_ids([node.get(("id", "")) for node in nodes])
    if (rows := known.find_text(ids)).max(initial=-1) >= 0:
        raise InputError(
            f"The graph already has a node {quote(ids[rows.argmax()])}. Look it up, give it "
            "under known to try other values, or change it with hopline update."
        )
    return ids


def new_ids(given: list[Any]) -> list[str]:
    """The ids of a request's nodes, which must be distinct."""
    ids = [as_id(node, f"The id of node {number}") for number, node in enumerate(given, 1)]
    last = {node: place for place, node in enumerate(ids)}
    if len(last) < len(ids):
        repeated = next(node for place, node in enumerate(ids) if last[node] != place)
        raise InputError(f"Two nodes have the id {quote(repeated)}. Keep one.")
    return ids


class Roles:
    """What each key of a record stands for. Besides its column's name, a role has its own."""

    def __init__(self, graph: Graph, table: str, roles: list[str], features: list[str]) -> None:
        options, self._table = graph.manifest.options, table
        known = {name: (role, "") for role in roles for name in (role, options[f"{role}_column"])}
        for column in graph.manifest.report["columns"]:
            role, name = column["role"], column["name"]
            if column["table"] == table and role != "feature":
                known[name] = (role, "" if role in roles else name)
        self._known = known | {name: ("feature", name) for name in features}
        self._folded = {fold(name): role for name, role in self._known.items()}

    def sort(self, record: Record) -> Cells:
        found: Cells = {}
        for key, value in record_cells(record):
            if not (role := self._known.get(key) or self._folded.get(fold(key))):
                raise InputError(
                    f"The graph's {self._table} have no column {quote(key)}. They have: "
                    f"{list_names([*self._known])}. Correct its name, or leave it out."
                )
            if role in found:
                raise InputError(f"{quote(key)} is given twice, under two names. Keep one.")
            found[role] = value
        return found


def record_cells(record: Record, prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Any]]:
    """As in a JSON file, an object inside a record gives columns such as `address.city`."""
    for key, given in record.items():
        name = f"{prefix}{key}"
        value = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        if isinstance(value, dict) and depth < _MAX_DEPTH:
            yield from record_cells(value, f"{name}.", depth + 1)
        elif isinstance(value, list | tuple) and {list, dict}.isdisjoint(map(type, value)):
            yield name, list(value)
        elif isinstance(value, list | tuple | dict):
            raise InputError(f"{quote(name)} is nested too deeply. Give a value or a flat list.")
        else:
            yield name, value


def as_id(value: Any, what: str) -> str:
    if isinstance(value, str) and value:
        value.encode()  # raises for a lone surrogate
        return value
    whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    if whole or (isinstance(value, Integral) and not isinstance(value, bool)):
        return str(int(value))
    found = "missing" if value in (None, "") else quote(value)
    raise InputError(f"{what} is {found}. Give text or a whole number.")


def _weight(edge: Cells, number: int) -> float:
    weight = edge.get(("weight", ""), 1)
    if isinstance(weight, int | float) and 0 <= weight <= LARGEST:
        return float(weight)
    raise InputError(
        f"The weight of edge {number} is {quote(weight)}. Give a finite number that isn't "
        "negative, or leave it out for 1."
    )
