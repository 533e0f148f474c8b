"""A question, set against the times of the stored tables."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from hopline._arrays import slices
from hopline.specs.graph import GraphSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.times import duration_microseconds
from hopline.workers.kinds.linked.ingest.assembly import latest_time
from hopline.workers.kinds.linked.question.cutoffs import (
    Calendar,
    Cutoffs,
    UnanswerableError,
    lay_out,
)
from hopline.workers.kinds.linked.question.entities import Entities, find_entities
from hopline.workers.kinds.linked.question.plan import Plan
from hopline.workers.kinds.linked.question.resolving import table_at, timed_hop
from hopline.workers.kinds.linked.stored import TableFiles
from hopline.workers.tables.times import DAY, NEVER

_SAMPLE_ROWS = 1 << 14


@dataclass(frozen=True)
class Asking:
    stored: TableFiles
    spec: GraphSpec
    question: QuestionSpec
    plan: Plan
    entities: Entities
    now: int
    """The current cutoff."""
    asked_at: int
    """The cutoff when the split's dates were given. They move on by as many days as it has."""

    @classmethod
    def of(cls, stored: TableFiles, spec: GraphSpec) -> Self:
        assert spec.question
        plan, entities = Plan.load(stored.files, stored.data), find_entities(stored, spec)
        return cls(stored, spec, spec.question, plan, entities, entities.now, entities.now)

    @property
    def horizon(self) -> int:
        return duration_microseconds(str(self.question.horizon))

    def covered(self) -> tuple[int, int]:
        """From the first time at which all of the target's own tables have rows, to the last."""
        schema, firsts, lasts = self.stored.schema, [], []
        for steps in (term.steps for term in self.plan.target.terms):
            table = schema.tables[table_at(schema, steps[: (timed_hop(schema, steps) or 0) + 1])]
            if (span := self.entities.spans[table.name]).first is None:
                raise UnanswerableError(f"{self.plan.target.title}: {table.name!r} has no rows.")
            firsts.append(self._start(table.name))
            lasts.append(int(table.known(np.array([span.last]))[0]))
        return max(firsts), min(self.now, *lasts)

    def cutoffs(self) -> Cutoffs:
        moved, covered = max(self.now - self.asked_at, 0) // DAY, self.covered()
        starts = [
            None if day is None else ((day - date(1970, 1, 1)).days + moved) * DAY
            for day in (self.spec.val_from, self.spec.test_from)
        ]
        every = duration_microseconds(str(self.question.every or self.question.horizon))
        spans = self.entities.spans
        earliest = min(self._start(name) for name, one in spans.items() if one.first is not None)
        latest = min(self.now, latest_time(self.stored.schema, spans) or self.now)
        calendar = Calendar(self.horizon, every, earliest, latest, covered, *starts)
        return lay_out(calendar, self.entities.arrivals)

    def _start(self, table: str) -> int:
        """Its first time, but for a few that lie far before the rest, as 1970-01-01 may.

        Those would give years of cutoffs after which nothing happens.
        """
        first, times = self.entities.spans[table].first, self.stored.times(table)
        assert first is not None
        assert times is not None
        sample = times[:: len(times) // _SAMPLE_ROWS + 1]
        if not len(sample := sample[sample != NEVER]):
            return first
        low, high = np.quantile(sample, [0.05, 0.95], method="nearest").tolist()
        if first >= (limit := low - max(2 * (high - low), 365 * DAY)):
            return first
        pieces = (times[span] for span in slices(len(times)))
        return min(int(some.min(initial=low, where=some >= limit)) for some in pieces)
