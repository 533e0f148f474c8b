"""What scoring and explaining need from a kind of graph. The kinds are listed in `kinds.py`."""

from typing import Protocol, runtime_checkable

from hopline.specs.answering import NewNodes
from hopline.workers.inference.results import Contributions, Floats, Link, Scored
from hopline.workers.ingest.reach import Scope
from hopline.workers.kinds.edge_list.score.kernels import Numbers
from hopline.workers.kinds.edge_list.score.neighbourhood import EdgeAllowance


class Answerer(Protocol):
    """One version of a model, with what it needs of its graph."""

    why_not_explainable: str | None
    """Why its logits can't be explained, if they can't."""

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored: ...

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions: ...

    def links(self, ids: list[str]) -> list[Link]: ...


@runtime_checkable
class Recomputer(Protocol):
    """An answerer that can also score some of its graph's own nodes. `update` uses it."""

    scope: Scope

    def stored_logits(self, rows: Numbers, allowance: EdgeAllowance) -> Floats:
        """`rows` are sorted."""
