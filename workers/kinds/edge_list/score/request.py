"""A request's nodes and edges, as rows of the graph with them added."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np

from hopline._arrays import Float32s, Int32s
from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.specs.graph import GraphSpec
from hopline.specs.propagation import Direction
from hopline.storage.graphs.graph import Graph, Groups, are_empty_loops
from hopline.workers.inference.request_rows import (
    GrownIds,
    Record,
    RequestRows,
    RequestTable,
    check_size,
)
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.as_text import as_text
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.base import LARGEST
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import list_names


@dataclass(frozen=True)
class EncodedNodes:
    ids: list[str]
    """Those that were asked about. Any that `--unknown-nodes add` made follow in `features`."""
    features: Float32s
    sources: Int32s
    targets: Int32s
    """Rows of the grown graph, whose new nodes come last."""
    weights: Float32s
    unknown: list[str]
    """The ends of edges that were no node."""
    groups: list[str | None]
    subgroups: list[str | None]
    """For each of `ids`, if the graph has groups."""
    known: Int32s = field(default_factory=lambda: np.empty(0, np.int32))
    """The stored rows of the last of `ids`, which the graph has already."""

    def rows(self, stored: int) -> Int32s:
        """The row of each of `features` in a graph that had `stored` nodes."""
        fresh = np.arange(stored, stored + len(self.features) - len(self.known), dtype=np.int32)
        return np.insert(fresh, len(self.ids) - len(self.known), self.known)

    def entries(self, direction: Direction, directed: bool) -> tuple[Int32s, Int32s, Float32s]:
        """The rows, columns and weights that the edges add to an adjacency."""
        rows, columns = (self.targets, self.sources)[:: 1 if direction == "in" else -1]
        mirrored = (rows != columns) & (not directed)
        return (
            np.concatenate([rows, columns[mirrored]]),
            np.concatenate([columns, rows[mirrored]]),
            np.concatenate([self.weights, self.weights[mirrored]]),
        )


class NodeReader:
    def __init__(self, graph: Graph, encoders: Encoders) -> None:
        self.ids, self._graph, self._encoders = graph.ids(), graph, encoders
        self._spec = spec = GraphSpec.parse(graph.manifest.options)
        self._columns = [one for one in encoders.columns if one.type != "random"]
        grouping = [role for role in ("group", "part") if getattr(spec, f"{role}_column")]
        roles, features = ["id", "label", "split", *grouping], [one.column for one in self._columns]
        self._nodes = RequestTable(graph.manifest, "nodes", spec, roles, features, "node")
        ends = ["source", "target", "weight"]
        self._edges = RequestTable(graph.manifest, "edges", spec, ends, noun="edge")

    def read(self, request: NewNodes) -> EncodedNodes:
        nodes, edges = self._nodes.read(request.nodes), self._edges.read(request.edges)
        ids, grown = nodes.new_ids(self.ids), GrownIds(self.ids, len(self.ids))
        grown.add(ids)
        ends = chain(*zip(edges.ids("source"), edges.ids("target"), strict=True))
        rows, unknown = grown.follow([*ends], self._spec.unknown_nodes == "add")
        if unknown and self._spec.unknown_nodes == "error":
            raise InputError(
                f"Edges lead to ids that neither the graph nor the request has: "
                f"{list_names(unknown)}. List them in nodes, or leave those edges out."
            )
        pairs, weights = rows.reshape(-1, 2), _weights(edges)
        kept = (pairs.min(1) >= 0) & ~are_empty_loops(pairs[:, 0], pairs[:, 1], weights)
        unlisted: list[Record] = [{}] * (len(grown.added) - len(ids))
        features = self._encode([*grown.added], replace(nodes, records=nodes.records + unlisted))
        groups, parts = (_names(nodes, role) for role in ("group", "part"))
        new = EncodedNodes(
            ids, features, pairs[kept, 0], pairs[kept, 1], weights[kept], unknown, groups, parts
        )
        return (
            self._with_known(new, self._nodes.read(request.known, known=True))
            if request.known
            else new
        )

    def _encode(self, ids: list[str], nodes: RequestRows) -> Float32s:
        encoders = self._encoders
        check_size(len(ids), encoders.width)
        out = np.empty((len(ids), encoders.width), np.float32)
        values = nodes.features(self._columns)
        if not self._columns:
            values[encoders.columns[0].column] = from_texts(ids)
        try:
            return encoders.encode(values, out) if ids else out
        except BadValueError as error:
            where = f"Node {quote(ids[error.position])}, column {quote(error.column)}"
            raise InputError(f"{where}: {error.reason}") from None

    def _with_known(self, new: EncodedNodes, nodes: RequestRows) -> EncodedNodes:
        """The known nodes follow the new ones. In a graph of groups, each brings its group."""
        ids, rows = nodes.known_ids(self.ids)
        features = self._changed(ids, rows, nodes)
        groups, subgroups = [None] * len(ids), [None] * len(ids)
        if self._groups:
            others = _other_members(self._groups, ids, rows, nodes)
            check_size(len(others), self._encoders.width)
            rows, ids = np.append(rows, others), ids + self.ids.take(others).to_pylist()
            features = np.concatenate([features, self._graph.features().read_rows(others)])
            groups = self._groups.ids.take(self._groups.of_node[rows]).to_pylist()
            parts = np.array([*self._groups.parts, None], object)
            subgroups = parts[self._groups.part_of_node[rows]].tolist()
        return replace(
            new,
            ids=[*new.ids, *ids],
            known=rows,
            features=np.insert(new.features, len(new.ids), features, axis=0),
            groups=[*new.groups, *groups],
            subgroups=[*new.subgroups, *subgroups],
        )

    @cached_property
    def _groups(self) -> Groups | None:
        return self._graph.groups()

    def _changed(self, ids: list[str], rows: Int32s, nodes: RequestRows) -> Float32s:
        """The stored rows of X, with the features of the given columns encoded anew."""
        encoded, features = self._encode(ids, nodes), self._graph.features().read_rows(rows)
        given = np.array([nodes.given(one.column) for one in self._columns], np.bool_)
        if self._encoders.scale_rows and (partly := given.any(0) & ~given.all(0)).any():
            raise InputError(
                f"Under --scale rows, a column is divided by the sum of all. Give the known node "
                f"{quote(ids[partly.argmax()])} all of its columns, or none."
            )
        for changed, (_, span) in zip(given, self._encoders.spans(), strict=False):
            features[changed, span] = encoded[changed, span]
        return features


def _other_members(groups: Groups, ids: list[str], rows: Int32s, nodes: RequestRows) -> Int32s:
    grouping = {nodes.table.roles.get(role) for role in ("group", "part")}
    for id, row, node in zip(ids, rows.tolist(), nodes.records, strict=True):
        if groups.of_node[row] < 0 or node.keys() & grouping:
            raise InputError(
                f"The known node {quote(id)} must be in a group, and stays in it. Give only "
                "its id and the features that change."
            )
    members = np.flatnonzero(np.isin(groups.of_node, groups.of_node[rows]))
    return np.setdiff1d(members, rows).astype(np.int32)


def _names(nodes: RequestRows, role: str) -> list[str | None]:
    if role not in nodes.table.roles:
        return [None] * len(nodes)
    return list(as_text(nodes.of_role(role)).to_pylist())


def _weights(edges: RequestRows) -> Float32s:
    weights = edges.cells("weight", 1)
    for number, weight in enumerate(weights, 1):
        if not (isinstance(weight, int | float) and 0 <= weight <= LARGEST):
            raise InputError(
                f"The weight of edge {number} is {quote(weight)}. Give a finite number that isn't "
                "negative, or leave it out for 1."
            )
    return np.array(weights, np.float32)
