"""Nodes that the graph has, with some of their columns changed for one request."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from hopline.errors import InputError
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import Graph, Groups
from hopline.workers.inference.new_nodes import (
    Cells,
    EncodedNodes,
    NewNodeReader,
    Record,
    check_size,
    new_ids,
)
from hopline.workers.kinds.edge_list.score.kernels import Factors, Numbers
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.fitted import Encoders


class KnownNodeReader:
    def __init__(self, graph: Graph, encoders: Encoders, reader: NewNodeReader) -> None:
        self._graph, self._encoders, self._reader = graph, encoders, reader

    def add_to(self, new: EncodedNodes, records: list[Record]) -> EncodedNodes:
        """The known nodes follow the new ones. In a graph of groups, each brings its group."""
        nodes = [self._reader.node_roles.sort(record) for record in records]
        ids = new_ids([node.get(("id", "")) for node in nodes])
        rows = known_rows(self._reader.ids, ids)
        features = self._changed(ids, rows, nodes)
        groups, subgroups = [None] * len(ids), [None] * len(ids)
        if self._groups:
            others = self._other_members(self._groups, ids, rows, nodes)
            check_size(len(others), self._encoders.width)
            rows, ids = np.append(rows, others), ids + self._reader.ids.take(others).to_pylist()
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

    def _changed(self, ids: list[str], rows: Numbers, nodes: list[Cells]) -> Factors:
        """The stored rows of X, with the features of the given columns encoded anew."""
        encoded, features = self._reader.encode(ids, nodes), self._graph.features().read_rows(rows)
        columns = self._encoders.columns
        given = np.array([[("feature", one.column) in node for one in columns] for node in nodes])
        if self._encoders.scale_rows and (partly := given.any(1) & ~given.all(1)).any():
            raise InputError(
                f"Under --scale rows, a column is divided by the sum of all. Give the known node "
                f"{quote(ids[partly.argmax()])} all of its columns, or none."
            )
        for changed, (_, span) in zip(given.T, self._encoders.spans(), strict=True):
            features[changed, span] = encoded[changed, span]
        return features

    def _other_members(
        self, groups: Groups, ids: list[str], rows: Numbers, nodes: list[Cells]
    ) -> Numbers:
        for id, row, node in zip(ids, rows.tolist(), nodes, strict=True):
            if groups.of_node[row] < 0 or node.keys() & {("group", ""), ("part", "")}:
                raise InputError(
                    f"The known node {quote(id)} must be in a group, and stays in it. Give only "
                    "its id and the features that change."
                )
        members = np.flatnonzero(np.isin(groups.of_node, groups.of_node[rows]))
        return np.setdiff1d(members, rows).astype(np.int32)


def known_rows(index: IdIndex, ids: list[str]) -> Numbers:
    if (rows := index.find_text(ids)).min() < 0:
        raise InputError(
            f"The graph has no node {quote(ids[rows.argmin()])}. Give a new node under nodes, and "
            "not under known."
        )
    return rows
