"""The edges and the pairs of a request, read by the roles that the graph's own columns have."""

import numpy as np

from hopline._arrays import Float32s, Float64s
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.manifests import GraphManifest
from hopline.workers.inference.lists.answers import NewEdges
from hopline.workers.inference.request_rows import Record, RequestRows, RequestTable
from hopline.workers.kinds.interactions.stored import record_of
from hopline.workers.tables.bad_values import BadValueError, refuse
from hopline.workers.tables.encoders.base import LARGEST
from hopline.workers.tables.encoders.numbers import parse_numbers
from hopline.workers.tables.times import NEVER, as_times


class EdgeReader:
    def __init__(self, graph: GraphManifest) -> None:
        self._spec, self._weighted = GraphSpec.parse(graph.options), graph.weighted
        roles = ["source", "target", "weight", *["time"] * record_of(graph).timed]
        self._table = RequestTable(graph, "edges", self._spec, roles, noun="edge")

    def __call__(self, records: list[Record]) -> NewEdges:
        rows = self._table.read(records)
        try:
            return NewEdges(rows.ids("source"), rows.ids("target"), *self._values(rows))
        except BadValueError as error:
            raise InputError(f"Edge {error.position + 1}: {error.reason}") from None

    def _values(self, rows: RequestRows) -> tuple[Float32s | None, Float64s | None]:
        given = rows.of_role("weight")
        weights, unreadable = parse_numbers(given, "point")
        weights = np.where(np.isnan(weights), 1, weights)
        reason = "can't be a weight, which is a finite number and not negative."
        refuse(given, unreadable | ~((weights >= 0) & (weights <= LARGEST)), reason)
        if not self._weighted:
            refuse(given, weights != 1, "is a weight, and the model was trained without any.")
        seconds = None
        if "time" in self._table.roles:
            times = as_times(rows.of_role("time"), self._spec.date_order)
            seconds = np.where(times == NEVER, np.nan, times / 1e6)
        return weights.astype(np.float32) if self._weighted else None, seconds
