"""A stored graph: ids, features, labels, split and adjacency."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray, Float64s, Floats, Int8s, Int32s, Int64s, Integers, Mask
from hopline.specs.propagation import Direction
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.csr import Csr
from hopline.storage.arrays.ids import IDS_FILE, IdIndex
from hopline.storage.arrays.panels import create_panels
from hopline.storage.arrays.parquet import load_table, save_table
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import EntityRecord
from hopline.storage.graphs.question import BACKTEST
from hopline.storage.manifests import GraphManifest

UNLABELLED = -1
ITEM_SEPARATOR = "\x1f"
"""Joins the items of a label that was given as a list."""


class Split(IntEnum):
    NONE = 0
    TRAIN = 1
    VAL = 2
    TEST = 3


def split_sizes(split: Int8s | None) -> dict[str, int]:
    return {one.name.lower(): int(np.count_nonzero(split == one)) for one in [*Split][1:]}


@dataclass(frozen=True)
class Adjacency:
    """The merged edges of one direction, in blocks of rows with their columns sorted."""

    files: Files
    key: str
    bounds: tuple[int, ...]
    weighted: bool

    def indptr(self) -> Int64s:
        """Where each row starts, as if the blocks lay end to end."""
        return arrays.load(self.files, f"{self.key}/indptr")

    def degrees(self) -> Float64s:
        """Each row's sum, with the input's own loops."""
        return arrays.load(self.files, f"{self.key}/degrees")

    def looped(self) -> Mask:
        """Whether the input gave each node a loop."""
        return arrays.load(self.files, f"{self.key}/looped")

    def block(self, block: int, indptr: Int64s) -> Csr:
        """One block, mapped from its files. `indptr` is that of the whole adjacency."""
        starts = indptr[self.bounds[block] : self.bounds[block + 1] + 1]
        indices = arrays.load(self.files, f"{self.key}/indices/{block}")
        weights = arrays.load(self.files, f"{self.key}/weights/{block}") if self.weighted else None
        return Csr(starts - starts[0], indices, weights)

    def save_block(self, block: int, rows: Csr) -> None:
        arrays.save(self.files, f"{self.key}/indices/{block}", rows.indices)
        if rows.weights is not None:
            arrays.save(self.files, f"{self.key}/weights/{block}", rows.weights)

    def save_totals(
        self, counts: list[Int32s], degrees: list[AnyArray], looped: list[Mask]
    ) -> None:
        """Each list has an array for each block. They are joined one list at a time."""
        indptr = np.concatenate([[0], *counts], dtype=np.int64)
        arrays.save(self.files, f"{self.key}/indptr", np.cumsum(indptr, out=indptr))
        del indptr
        arrays.save(self.files, f"{self.key}/degrees", np.concatenate(degrees, dtype=np.float64))
        arrays.save(self.files, f"{self.key}/looped", np.concatenate(looped))


@dataclass(frozen=True)
class Groups:
    """Sets of nodes that are one example each, in the order in which they first appear."""

    ids: IdIndex
    of_node: Int32s
    """Each node's group, or -1."""
    part_of_node: Int32s
    """Each node's place in `parts`, or -1."""
    parts: list[str]
    """Sorted."""
    labels: Int32s
    """Each group's place in the graph's classes, or UNLABELLED."""
    split: Int8s | None


@dataclass(frozen=True)
class Entities:
    record: EntityRecord
    of_node: Int32s
    """A number for each node's entity, or -1."""


@dataclass(frozen=True)
class GraphDraft:
    """Writes the parts of a graph under the prefix `data`, before its manifest exists."""

    files: Files
    data: str

    def save_ids(self, index: IdIndex) -> None:
        index.save(self.files, self.data)

    def load_ids(self) -> IdIndex:
        return IdIndex.load(self.files, self.data)

    def create_features(self, nodes: int, columns: int) -> Array:
        return create_panels(self.files, f"{self.data}/features", nodes, columns)

    def create_numbers(self, features: Array, columns: int) -> Array:
        shape, chunks = (features.shape[0], columns), (features.chunks[0], min(columns, 8))
        return Array.create(self.files, f"{self.data}/numbers", shape, chunks, np.float64)

    def save_labels(self, labels: Int32s, classes: pa.Array) -> None:
        """`classes` is the sorted, distinct text of the labels, which `labels` points into."""
        arrays.save(self.files, f"{self.data}/labels", labels)
        save_table(self.files, f"{self.data}/classes.parquet", pa.table({"class": classes}))

    def save_split(self, split: Int8s, days: Float64s | None = None) -> None:
        arrays.save(self.files, f"{self.data}/split", split)
        if days is not None:
            arrays.save(self.files, f"{self.data}/split_days", days)

    def save_entities(self, entities: Entities) -> None:
        arrays.save(self.files, f"{self.data}/entities", entities.of_node)

    def save_groups(self, groups: Groups) -> None:
        key = f"{self.data}/groups"
        groups.ids.save(self.files, key)
        for name in ("of_node", "part_of_node", "labels", "split"):
            if (values := getattr(groups, name)) is not None:
                arrays.save(self.files, f"{key}/{name}", values)
        parts = pa.table({"part": pa.array(groups.parts, pa.large_string())})
        save_table(self.files, f"{key}/parts.parquet", parts)

    def adjacency(self, direction: Direction, bounds: list[int], weighted: bool) -> Adjacency:
        return Adjacency(self.files, f"{self.data}/adjacency/{direction}", tuple(bounds), weighted)


@dataclass(frozen=True)
class Graph:
    """One published version. Nothing is read until it is asked for."""

    files: Files
    manifest: GraphManifest

    def ids(self) -> IdIndex:
        return IdIndex.load(self.files, self.manifest.data)

    def as_labelled(self) -> "Graph":
        """For fitting and measuring: with each node at the cutoff that it was labelled under, or
        with a question's examples in the place of its entities."""
        if (question := self.manifest.question) and question.examples:
            data = f"{self.manifest.data}/{BACKTEST}"
            return Graph(self.files, self.manifest.of_examples(question.examples, data))
        if not (digest := self.manifest.labelled_digest):
            return self
        return Graph(self.files, self.manifest.model_copy(update={"digest": digest}))

    def copy_id_table(self, prefix: str) -> None:
        """Put its ids under `prefix`, as Parquet."""
        self.files.copy(f"{self.manifest.data}/{IDS_FILE}", f"{prefix}/{IDS_FILE}")

    def features(self) -> Array:
        """X, encoded and scaled."""
        return Array.open(self.files, f"{self.manifest.data}/features")

    def numbers(self) -> Array:
        """The scaled number and date columns as they were given, if the encoders list any."""
        return Array.open(self.files, f"{self.manifest.data}/numbers")

    def labels(self) -> Int32s:
        """Each node's place in `class_array`, or UNLABELLED."""
        return self._array("labels")

    def class_array(self) -> pa.Array:
        """The sorted, distinct text of the labels."""
        table = load_table(self.files, f"{self.manifest.data}/classes.parquet")
        pa.default_memory_pool().release_unused()  # Decoding took as much again as the labels.
        return table["class"].combine_chunks()

    def split(self) -> Int8s | None:
        """Each node's `Split`, or None where the table gave none."""
        return self._array("split") if self.manifest.has_split else None

    def times(self) -> Int64s | None:
        """Each node's time in microseconds since 1970, or None where the nodes have none."""
        return self._array("times") if self.manifest.timed else None

    def admitted(self) -> Mask | None:
        """Where it has a question, whether that is asked of each node."""
        return self._array("admitted") if self.manifest.question else None

    def split_days(self) -> Float64s | None:
        """Where the split follows from dates, each node's in days since 1970, or NaN."""
        return self._array("split_days") if self.manifest.split_by_date else None

    def entities(self) -> Entities | None:
        """None unless labelled nodes repeat one."""
        record = self.manifest.entity
        return Entities(record, self._array("entities")) if record else None

    def groups(self) -> Groups | None:
        """None unless the graph was read with a group column."""
        if not self.manifest.grouped:
            return None
        files, key = self.files, f"{self.manifest.data}/groups"
        return Groups(
            IdIndex.load(files, key),
            arrays.load(files, f"{key}/of_node"),
            arrays.load(files, f"{key}/part_of_node"),
            load_table(files, f"{key}/parts.parquet")["part"].to_pylist(),
            arrays.load(files, f"{key}/labels"),
            arrays.load(files, f"{key}/split") if self.manifest.has_split else None,
        )

    def adjacency(self, direction: Direction) -> Adjacency:
        stored: Direction = direction if self.manifest.directed else "in"
        draft = GraphDraft(self.files, self.manifest.data)
        return draft.adjacency(stored, self.manifest.blocks[stored], self.manifest.weighted)

    def _array(self, name: str) -> AnyArray:
        return arrays.load(self.files, f"{self.manifest.data}/{name}")


def are_empty_loops(sources: Integers, targets: Integers, weights: Floats) -> Mask:
    """A loop of weight 0 is left out. Stored, it would keep `--self-loops fill` from its node."""
    return np.asarray((sources == targets) & (weights == 0))
