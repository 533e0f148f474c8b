"""A question, set against the times of the stored tables."""

from dataclasses import dataclass
from datetime import date
from typing import Self

import numpy as np

from hopline.specs.graph import GraphSpec
from hopline.specs.question import QuestionSpec
from hopline.specs.times import duration_microseconds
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
from hopline.workers.tables.times import DAY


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
            firsts.append(span.first)
            lasts.append(int(table.known(np.array([span.last]))[0]))
        return max(firsts), min(self.now, *lasts)

    def cutoffs(self) -> Cutoffs:
        moved, covered = max(self.now - self.asked_at, 0) // DAY, self.covered()
        starts = [
            None if day is None else ((day - date(1970, 1, 1)).days + moved) * DAY
            for day in (self.spec.val_from, self.spec.test_from)
        ]
        every = duration_microseconds(str(self.question.every or self.question.horizon))
        earliest = min(x.first for x in self.entities.spans.values() if x.first is not None)
        calendar = Calendar(self.horizon, every, earliest, self.now, covered, *starts)
        return lay_out(calendar, self.entities.arrivals)
