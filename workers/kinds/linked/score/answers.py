"""Scores of new rows of linked tables, and explanations by the features of their paths."""

from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from hopline._arrays import Floats, Int32s
from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.specs.propagation import PropagationSpec
from hopline.storage.models.model import Model
from hopline.storage.models.training_labels import TrainingLabels
from hopline.workers.inference.kind import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.inference.request_rows import check_size
from hopline.workers.ingest.reach import Scope
from hopline.workers.kinds.linked.features.evaluate import Evaluator
from hopline.workers.kinds.linked.features.label_walks import LabelWalks, label_path_names
from hopline.workers.kinds.linked.features.rows import plan_features
from hopline.workers.kinds.linked.score.new_rows import ChangedTables, GrownTables, NewRowReader
from hopline.workers.kinds.linked.stored import (
    END_OF_TIME,
    StoredTables,
    Tables,
    latest_cutoff,
    take,
)
from hopline.workers.models.linear.stored_head import RowModel
from hopline.workers.propagate.names import distinct
from hopline.workers.tables.arrow import from_numpy
from hopline.workers.tables.times import NEVER, Times


class LinkedAnswers:
    """Both compute whole rows of features, by the code that computed the feature set."""

    def __init__(self, model: Model, head: RowModel) -> None:
        self._graph = graph = model.graph()
        self._head, self.why_not_explainable = head, head.why_not_explainable
        self._tables = StoredTables.of(graph)
        self._plan = plan_features(graph, PropagationSpec(**model.manifest.propagation))
        self._ids, self._names, self._labels = graph.ids(), self._plan.selection.names, None
        if model.manifest.options.get("label_features"):
            self._labels = TrainingLabels.load(model.files, model.manifest.data)
            blocks = label_path_names(self._tables.schema, self._labels.names)
            self._names = distinct(chain(self._names, *blocks))
        self.scope = Scope(model.manifest.propagation["hops"], "both", len(self._names))

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        if request.edges:
            raise InputError(
                "Linked tables have no edges. Give each link as a column of its row, and new rows "
                'of other tables as "tables": {NAME: [...]}.'
            )
        check_size(len(request.nodes) + len(request.known), len(self._names))
        predict = self._tables.schema.predict
        ids, rows, cutoffs, tables = read_request(self._reader, request, predict)
        new = tables.new[predict].ids
        assert new
        features = self._features(tables, rows, cutoffs, allowance, new.added)
        return Scored(ids, self._head.logits(features), tables.unknown, int(cutoffs[0]))

    def stored_logits(self, rows: Int32s, allowance: EdgeAllowance) -> Floats:
        own, cutoffs = self._tables.examples()
        return self._head.logits(
            self._features(self._tables, own[rows], cutoffs[rows], allowance, {})
        )

    def logits_at(self, nodes: Int32s, cutoffs: Times) -> Floats:
        """Of stored nodes, had they those cutoffs."""
        rows = self._tables.examples()[0][nodes]
        return self._head.logits(self._plan.compute(Evaluator(self._tables), rows, cutoffs))

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions:
        """The only node is the row itself: the names of the features say where they come from."""
        rows, cutoffs = self._tables.examples()
        [features] = self._features(self._tables, rows[[row]], cutoffs[[row]], allowance, {})
        by_feature, bias = self._head.contributions(features, output)
        node, whole = self._ids.to_arrow()[row : row + 1], by_feature.sum(keepdims=True)
        return Contributions(node, whole, np.zeros(1, np.int64), self._names, by_feature, bias)

    def links(self, ids: list[str]) -> list[Edge]:
        return []

    @cached_property
    def _reader(self) -> NewRowReader:
        return NewRowReader(self._graph, self._tables)

    def _features(
        self,
        tables: Tables,
        rows: Int32s,
        cutoffs: Times,
        allowance: EdgeAllowance,
        new: dict[str, int],
    ) -> Floats:
        """`new` has the rows that a request adds to the predicted table, by id."""
        values = self._plan.compute(Evaluator(tables, spend=allowance.spend), rows, cutoffs)
        if not self._labels:
            return values
        cutoff, places = int(self._plan.rounded(cutoffs)[0]), partial(self._label_places, new)
        walks = LabelWalks(tables, self._labels, places, cutoff, allowance.spend)
        return np.hstack([values, walks.features(rows)])

    def _label_places(self, new: dict[str, int], rows: Int32s) -> Int32s:
        """A request may bring back a training row that this version's tables no longer have."""
        stored, absent = self._training_rows
        places = take(stored, np.where(rows < len(stored), rows, -1), -1)
        for id in new.keys() & absent.keys():
            places[rows == new[id]] = absent[id]
        return places

    @cached_property
    def _training_rows(self) -> tuple[Int32s, dict[str, int]]:
        """Each stored row's place among the training labels, and by id those that no row has."""
        assert self._labels
        stored = self._labels.places(self._graph)
        absent = np.setdiff1d(np.arange(len(self._labels.codes)), stored)
        ids = self._labels.ids.take(from_numpy(absent)).to_pylist()
        return stored, dict(zip(ids, absent.tolist(), strict=True))


class Requested(NamedTuple):
    """The predicted rows that a request asks about, and the tables with all its rows."""

    ids: list[str]
    rows: Int32s
    cutoffs: Times
    tables: GrownTables


def read_request(reader: NewRowReader, request: NewNodes, predict: str) -> Requested:
    others = request.tables.get(predict, [])
    grown = reader.read(request.tables | {predict: [*request.nodes, *others]}, request.known)
    new, count = grown.new[predict], len(request.nodes)
    assert new.ids
    names = [*new.ids.added]
    ids = [*names[:count], *(names[place] for place in new.known)]
    rows = np.array([*range(new.first, new.first + count), *new.known.values()], np.int32)
    cutoffs = _cutoffs(grown, rows, latest_cutoff(reader.spec))
    tables = ChangedTables(grown, cutoffs[count:]) if new.known else grown
    return Requested(ids, rows, cutoffs, tables)


def _cutoffs(grown: GrownTables, rows: Int32s, latest: int) -> Times:
    """As they would be had the rows been in the tables of this version."""
    schema = grown.schema
    if schema.own_cutoffs:
        return np.minimum(grown.times(schema.predict, rows), latest)
    cutoff = int(grown.stored.examples()[1][0])
    for name, new in grown.new.items() if latest == END_OF_TIME else ():
        known = schema.tables[name].known(new.times[new.times != NEVER])
        cutoff = int(known.max(initial=cutoff))
    return np.full(len(rows), cutoff)
