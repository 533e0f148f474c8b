"""Lists for entities with new rows, and explanations that name the entities' own features."""

from functools import cached_property
from typing import Any

import numpy as np

from hopline.specs.answering import ExplainSpec, NewNodes
from hopline.specs.propagation import PropagationSpec
from hopline.specs.times import format_moment
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import EdgeAllowance
from hopline.workers.inference.lists.answers import MAX_SOURCES, ListAnswers, NewEdges
from hopline.workers.inference.lists.backtests import SECOND, AskedEdges
from hopline.workers.inference.lists.stored import check_size
from hopline.workers.inference.lookups import Lookup
from hopline.workers.inference.request_rows import Record
from hopline.workers.kinds.linked.features.evaluate import Evaluator
from hopline.workers.kinds.linked.features.rows import FeaturePlan, plan_features
from hopline.workers.kinds.linked.question.formulas import find_ways
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.question.resolving import table_at
from hopline.workers.kinds.linked.score.answers import Requested, read_request
from hopline.workers.kinds.linked.score.new_rows import NewRowReader
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.ranking.edges import History


class QuestionListAnswers(ListAnswers):
    def __init__(self, lookup: Lookup, model: Model) -> None:
        self._graph = model.graph()
        super().__init__(lookup, model, AskedEdges.of(self._graph).edges, self._refuse_edges)

    def score(self, request: NewNodes, max_edges: int) -> bytes:
        """The new rows join the entities' own pasts. The filters stay those of the version."""
        if request.pairs and (request.tables or request.nodes or request.known):
            raise self._refusal('scores "pairs" by its stored rows. Give them alone.')
        if request.pairs or request.edges:
            return super().score(request, max_edges)
        if (count := len(request.nodes) + len(request.known)) > MAX_SOURCES:
            raise self._refusal(f"scores up to {MAX_SOURCES:,} entities at a time. Give fewer.")
        check_size(count, request)
        asked = read_request(self._reader, request, self._tables.schema.predict)
        allowance = EdgeAllowance(max_edges, "Ask for fewer entities at a time.")
        added, unknown = self._added(asked, allowance)
        rows, choice = self.lookup.ids.find_text(asked.ids).tolist(), self._lists.choice(request)
        found = [self._list(row, choice, own) for row, own in zip(rows, added, strict=True)]
        fallbacks = (row < 0 and not len(own.targets) for row, own in zip(rows, added, strict=True))
        unknown = [*dict.fromkeys([*asked.tables.unknown, *unknown])]
        as_of = format_moment(int(asked.cutoffs[0]))
        return self._lists.lists_as_json(asked.ids, found, fallbacks, unknown=unknown, as_of=as_of)

    def explain(self, node: str, spec: ExplainSpec) -> dict[str, Any]:
        found, own = super().explain(node, spec), self._features
        names = {f"extra_{at}": name for at, name in enumerate(own.selection.names if own else ())}
        for one in found["features"]:
            one["feature"] = names.get(one["feature"], one["feature"])
        return found

    @cached_property
    def _tables(self) -> StoredTables:
        return StoredTables.of(self._graph)

    @cached_property
    def _reader(self) -> NewRowReader:
        kept = self._plan.target.terms[0].value
        measures = {(probe.table, probe.measure) for probe in kept.probes} if kept else ()
        return NewRowReader(self._graph, self._tables, measures)

    @cached_property
    def _plan(self) -> Plan:
        return Plan.load(self._graph.files, self._graph.manifest.data)

    @cached_property
    def _features(self) -> FeaturePlan | None:
        spec = self.model.manifest.propagation
        return plan_features(self._graph, PropagationSpec(**spec)) if spec else None

    def _refuse_edges(self, edges: list[Record]) -> NewEdges:
        if edges:
            raise self._refusal(
                'reads linked tables, and no edges. Give new rows as "tables": {NAME: [...]}, with '
                'the entities under "known" or "nodes".'
            )
        return NewEdges([], [], None, None)

    def _added(self, asked: Requested, allowance: EdgeAllowance) -> tuple[list[History], list[str]]:
        """Each entity's ways through a new row, and the ids of the items that no list can have."""
        tables, steps = asked.tables, self._plan.target.terms[0].steps
        on_path = [tables.new[table_at(tables.schema, [step])] for step in steps]
        known, unknown = on_path[-1].ids, list[str]()
        assert known
        added = {row: id for id, row in known.added.items()}
        found: list[list[tuple[int, float]]] = [[] for _ in asked.ids]
        for ways in find_ways(tables, self._plan, asked.rows, asked.cutoffs):
            allowance.spend(len(ways.items))
            is_new = [rows >= new.first for rows, new in zip(ways.rows, on_path, strict=True)]
            for at in np.flatnonzero(np.any(is_new, 0)).tolist():
                row = int(ways.items[at])
                id = added.get(row) or known.stored.take(np.array([row]))[0].as_py()
                if (item := int(self._lists.items.find_text([id])[0])) < 0:
                    unknown.append(id)
                else:
                    found[ways.queries[at]].append((item, ways.times[at] / SECOND))
        extra: Any = [None] * len(found)
        if self._features:
            evaluator = Evaluator(tables, spend=allowance.spend)
            extra = self._features.compute(evaluator, asked.rows, asked.cutoffs)
        edges = (np.array(own).reshape(-1, 2).T for own in found)
        histories = [
            History(items.astype(np.int32), None, times, own)
            for (items, times), own in zip(edges, extra, strict=True)
        ]
        return histories, unknown
