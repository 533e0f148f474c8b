"""One version of a model that ranks, open for the answers that are not simply stored."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from hopline._arrays import Float32s, Float64s, Int32s
from hopline.errors import InputError, NotFoundError
from hopline.specs.answering import ExplainSpec, ListSpec, NewNodes
from hopline.specs.times import format_moment
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.description import Role
from hopline.storage.models.model import Model
from hopline.workers.inference.answers import Answers
from hopline.workers.inference.exports import TableFile
from hopline.workers.inference.lists.stored import check_size, lists_of
from hopline.workers.inference.lookups import Lookup
from hopline.workers.inference.request_rows import GrownIds, Record, as_id
from hopline.workers.models.predictions.lists import MAX_LISTED, RANKING, Choice, padded
from hopline.workers.models.ranking.edges import History, StoredEdges
from hopline.workers.models.ranking.lists import LENGTH
from hopline.workers.models.ranking.records import Ranked
from hopline.workers.runtime.cancellation import checkpoint
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name

if TYPE_CHECKING:
    from hopline.workers.models.ranking.ranker import Ranker

MAX_SOURCES = 10_000
"""The most that one request to score may have edges of."""
_EXPORTED_ITEMS = 1 << 16


@dataclass(frozen=True)
class NewEdges:
    sources: list[str]
    targets: list[str]
    weights: Float32s | None
    times: Float64s | None
    """In seconds since 1970, or NaN for now."""


EdgeReader = Callable[[list[Record]], NewEdges]
"""Reads a request's edges, as the kind of graph has their columns."""


class ListAnswers:
    """Threads may share one. The engine is opened when an answer first needs it."""

    def __init__(
        self, lookup: Lookup, model: Model, edges: StoredEdges, read_edges: EdgeReader
    ) -> None:
        """`model` is the same version as that of `lookup`, perhaps through other files."""
        self.lookup, self.model, self._lists = lookup, model, lists_of(lookup)
        self._edges, self._read_edges = edges, read_edges
        self._head = self._lists.head

    @cached_property
    def _ranker(self) -> "Ranker":
        from hopline.workers.models.ranking.ranker import Ranker

        return Ranker.open(self._edges, f"{self.model.manifest.data}/{RANKING}")

    def recommend(self, nodes: list[str], spec: ListSpec) -> bytes:
        check_size(len(nodes), spec)
        rows, choice = self.lookup.ids.find_text(nodes).tolist(), self._lists.choice(spec)
        found = [self._list(row, choice) for row in rows]
        return self._lists.lists_as_json(nodes, found, (row < 0 for row in rows))

    def lists_file(self, nodes: list[str] | None, spec: ListSpec) -> TableFile:
        """Those of `nodes`, or else of every node."""
        lists, known, choice = self._lists, self.lookup.ids, self._lists.choice(spec)
        if nodes is None and not spec.exclude and spec.only is None and spec.count <= LENGTH:
            return TableFile(lists.tables(known.to_arrow(), None, spec.count))
        ids, step = known.to_arrow() if nodes is None else from_texts(nodes), _EXPORTED_ITEMS

        def tables() -> Iterator[pa.Table]:
            for start in range(0, max(len(ids), 1), size := step // spec.count):
                some = ids[start : start + size]
                found = [self._list(row, choice) for row in known.find(some).tolist()]
                yield lists.table(some, *padded(found))

        return TableFile(tables())

    def score(self, request: NewNodes, max_edges: int) -> bytes:
        """As JSON, the lists of the request's sources with its edges, or its pairs' scores."""
        named = [_named(record) for record in (*request.nodes, *request.known)]
        if request.tables:
            raise self._refusal("has no linked tables. Give edges, and leave tables out.")
        try:
            histories, unknown = self._histories(self._read_edges(request.edges), named)
            if request.pairs:
                return self._pairs_as_json(request.pairs, histories, unknown)
        except UnicodeEncodeError as error:
            raise InputError(f"{quote(error.object)} is not Unicode. Correct it.") from None
        nodes, choice = [*histories], self._lists.choice(request)
        check_size(len(nodes), request)
        rows, added = _rows(self.lookup.ids, nodes)[0].tolist(), histories.values()
        found = [self._list(row, choice, own) for row, own in zip(rows, added, strict=True)]
        fallbacks = (row < 0 and own is None for row, own in zip(rows, added, strict=True))
        return self._lists.lists_as_json(nodes, found, fallbacks, unknown=unknown)

    def pair_scores(
        self, sources: Int32s, targets: Int32s, added: dict[int, History] | None = None
    ) -> Float32s:
        """NaN for an unknown target. An unknown source scores as the popular list does."""
        scores, known = np.full(len(sources), np.nan, np.float32), targets >= 0
        if known.any():
            scores[known] = self._ranker.score_pairs(sources[known], targets[known], added or {})
        return scores

    def explain(self, node: str, spec: ExplainSpec) -> dict[str, Any]:
        """Why `node` gets an item: by default the first of its list."""
        if spec.label is not None:
            raise self._refusal("has no classes. Name what to explain with --item.")
        [row] = self.lookup.rows([node])
        listed = self._list(row, Choice(LENGTH)).items.tolist()
        if spec.item is None and not listed:
            raise self._refusal(f"lists nothing for {quote(node)}. Name an item with --item.")
        item = listed[0] if spec.item is None else self._item(spec.item)
        found = self._ranker.explain(row, item, count=min(spec.top or MAX_LISTED, MAX_LISTED))
        signals = sorted(found.signals.items(), key=lambda signal: -abs(signal[1]))
        if rest := signals[spec.top or len(signals) :]:
            signals[spec.top :] = [(f"({len(rest)} more)", sum(x for _, x in rest))]
        return self._head | {
            "node": node,
            "item": self._lists.items.take(np.array([item]))[0].as_py(),
            "score": float(found.score),
            "rank": listed.index(item) + 1 if item in listed else None,
            "bias": float(found.bias),
            "edges": [
                {"source": node, "target": one["id"], "contribution": one["score"]}
                for one in self._lists.records(found.edges)
            ],
            "features": [{"feature": name, "contribution": float(x)} for name, x in signals],
        }

    def explain_as_json(self, node: str, spec: ExplainSpec) -> bytes:
        return to_json(self.explain(node, spec))

    def similar(self, node: str, count: int) -> dict[str, Any]:
        found = self._ranker.similar(self._item(node), count)
        return self._head | {"node": node, "similar": self._lists.records(found)}

    def past(self, node: str, count: int) -> dict[str, Any]:
        """Some of the edges that its list was made from: the newest, where they have times."""
        own = self._ranker.scorer.known(np.array(self.lookup.rows([node]), np.int32))
        order = np.arange(len(own.targets)) if own.times is None else np.argsort(-own.times)
        shown = own.take(order[:count])
        columns = {"id": self._lists.items.take(shown.targets).to_pylist()}
        if shown.weights is not None:
            columns["weight"] = shown.weights.tolist()
        if shown.times is not None:
            columns["time"] = [format_moment(round(1e6 * time)) for time in shown.times.tolist()]
        past = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        return self._head | {"node": node, "edges": len(order), "past": past}

    def _list(self, row: int, choice: Choice, added: History | None = None) -> Ranked:
        if added is None and (stored := self._lists.stored(row, choice)) is not None:
            return stored
        checkpoint()
        return self._ranker.rank(row if row >= 0 else None, added, *choice)

    def _histories(
        self, edges: NewEdges, named: list[str]
    ) -> tuple[dict[str, History | None], list[str]]:
        """Each source's edges to known items, and the ids that are no item's."""
        sources, targets, places = edges.sources, edges.targets, [*range(len(edges.sources))]
        asked = dict.fromkeys([*named, *sources])
        if len(asked) > MAX_SOURCES:
            raise InputError(
                f"The edges have {len(asked):,} sources, past the limit of {MAX_SOURCES:,}. Score "
                "fewer at a time, or add them with hopline update."
            )
        of_source: dict[str, list[int]] = defaultdict(list)
        if self._edges.one_graph and not self._edges.directed:
            back = [at for at in places if targets[at] in asked]
            sources, targets = (
                [*one, *(other[at] for at in back)]
                for one, other in ((sources, targets), (targets, sources))
            )
            places += back
        rows, unknown = _rows(self._lists.items, targets)
        for at in np.flatnonzero(rows >= 0).tolist():
            of_source[sources[at]].append(at)
        histories: dict[str, History | None] = dict(asked)
        for source, own in of_source.items():
            given = [places[at] for at in own]
            weights = None if edges.weights is None else edges.weights[given]
            times = None if edges.times is None else edges.times[given]
            histories[source] = History(rows[own], weights, times)
        if self._edges.one_graph:
            unknown = [node for node in unknown if node not in asked]
        return histories, unknown

    def _pairs_as_json(
        self, pairs: list[Record], histories: dict[str, History | None], unknown: list[str]
    ) -> bytes:
        sources, named = self._ends(pairs, "source"), self._ends(pairs, "target")
        ids = GrownIds(self.lookup.ids, count := len(self.lookup.ids))
        rows = ids.follow([*histories, *sources], add_unknown=True)[0]
        rows = np.where(rows < count, rows, count - 1 - rows).astype(np.int32)
        own = zip(rows.tolist(), histories.values(), strict=False)
        added = {row: history for row, history in own if history is not None}
        targets, more = _rows(self._lists.items, named)
        scores = self.pair_scores(rows[len(histories) :], targets, added).tolist()
        found = [
            {"source": source, "target": target, "score": score}
            for source, target, score in zip(sources, named, scores, strict=True)
        ]
        answer = self._head | {"pairs": found, "unknown": [*dict.fromkeys(unknown + more)]}
        return to_json(answer, inf_nan_mode="null")

    def _ends(self, pairs: list[Record], end: Role) -> list[str]:
        """A pair is no edge, so `where` and `derive` don't apply. Other keys aren't read."""
        own, ids = self.model.manifest.input.column_with(end) or end, []
        for number, pair in enumerate(pairs, 1):
            key = find_name([*pair], own) or find_name([*pair], end) or end
            ids.append(as_id(pair.get(key), f"The {end} of pair {number}"))
        return ids

    def _item(self, item: str) -> int:
        if (row := int(self._lists.items.find_text([item])[0])) < 0:
            manifest = self.model.manifest
            raise NotFoundError(
                f"Version {manifest.version} of the model {manifest.name!r} has no item {item!r}. "
                "Ids are text, and must match exactly."
            )
        return row

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"The model {self.model.manifest.name!r} {reason}")


def list_answers(answers: Answers | ListAnswers) -> ListAnswers:
    """Refuses a model that doesn't rank."""
    lists_of(answers.lookup)
    assert isinstance(answers, ListAnswers)
    return answers


def _rows(known: IdIndex, ids: list[str]) -> tuple[Int32s, list[str]]:
    return GrownIds(known, len(known)).follow(ids, add_unknown=False)


def _named(record: Record) -> str:
    """A source that is to get a list, though it may have no edges in the request."""
    if record.keys() != {"id"}:
        raise InputError(
            "A list is ranked from edges, so give a node only its id. Add new items, with their "
            "features, by hopline update."
        )
    return as_id(record["id"], "The id of a node")
