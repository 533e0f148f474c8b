"""Layouts that are numpy files: Reddit as DGL and PyG have it, and GraphSAINT's."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hopline._arrays import AnyArray
from hopline.workers.kinds.edge_list.datasets.layout import Edges, Layout
from hopline.workers.kinds.edge_list.datasets.npy import Stored, sparse_edges


class Reddit(Layout):
    TITLE = "Reddit"
    MAIN = r"(.*/|)reddit_data\.npz"
    FILES = r"reddit_(data|graph|self_loop_graph)\.npz"

    def labels(self) -> AnyArray:
        return self._array("label").whole()

    def features(self) -> Iterator[AnyArray]:
        return self._array("feature").rows()

    def split(self, index: int) -> Sequence[AnyArray]:
        types = self._array("node_types").whole()
        return [types == code for code in (1, 2, 3)]

    def edges(self) -> Edges:
        plain, looped = "reddit_graph.npz", "reddit_self_loop_graph.npz"
        return sparse_edges(self.files.get(plain) or self.files.get(looped) or self.file(plain))

    def _array(self, name: str) -> Stored:
        return Stored(self.file("reddit_data.npz"), name)


class GraphSaint(Layout):
    TITLE = "GraphSAINT"
    MAIN = r"(.*/|)adj_full\.npz"
    FILES = r"adj_full\.npz|feats\.npy|class_map\.json|role\.json"

    def labels(self) -> AnyArray:
        classes = self._json("class_map.json")
        given = np.array([*classes.values()], np.int32)
        shape = (Stored(self.file("feats.npy")).shape[0], *given.shape[1:])
        labels = np.full(shape, -1, np.int32)
        labels[np.array([*map(int, classes)], np.uint32)] = given
        return labels

    def features(self) -> Iterator[AnyArray]:
        return Stored(self.file("feats.npy")).rows()

    def split(self, index: int) -> Sequence[AnyArray]:
        roles = self._json("role.json")
        return [np.array(roles[name], np.int64) for name in ("tr", "va", "te")]

    def edges(self) -> Edges:
        return sparse_edges(self.file("adj_full.npz"))

    def _json(self, name: str) -> Any:
        with self.file(name).open() as file:
            return json.loads(file.read())
