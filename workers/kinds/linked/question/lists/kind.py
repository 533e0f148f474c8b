"""A question that ranks. It is read and updated as any question is, and answers as lists do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.graphs.contents import ID_FILES
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import Outcome
from hopline.storage.manifests import Check, ModelManifest
from hopline.storage.models.model import ITEMS, Model
from hopline.storage.store import Store
from hopline.workers.inference.lookups import Lookup
from hopline.workers.kinds.kind import Trainer
from hopline.workers.kinds.linked.question.kind import Question
from hopline.workers.runtime.context import Context

if TYPE_CHECKING:
    from hopline.workers.inference.lists.answers import ListAnswers


class ListQuestion(Question):
    name = "linked.question.lists"
    noun = "a question that ranks"
    model_types = {}
    compared = []

    @property
    def propagator(self) -> None:  # type: ignore[override]
        """The trees' few path features are stored with the lists."""

    def trainer(self, context: Context) -> Trainer:
        from hopline.workers.kinds.linked.question.lists.trainer import QuestionListTrainer

        return QuestionListTrainer(context)

    def answers(self, lookup: Lookup, model: Model) -> ListAnswers:
        from hopline.workers.kinds.linked.question.lists.answers import QuestionListAnswers

        return QuestionListAnswers(lookup, model)

    def stored_files(self, graph: Graph) -> list[str]:
        from hopline.workers.inference.lists.backtests import EDGES, SOURCES, EdgeCounts

        return [
            *super().stored_files(graph),
            EdgeCounts.FILE,
            f"{SOURCES}/rows",
            *(f"{end}/{name}" for end in (SOURCES, ITEMS) for name in ID_FILES),
            *(f"{EDGES}/{name}" for name in ("indptr", "targets", "splits", "times")),
        ]

    def with_task(self, options: Mapping[str, Any], spec: ModelSpec) -> ModelSpec:
        given = spec.model_dump(exclude_unset=True, exclude_none=True)
        if given.get("task", "recommend") != "recommend":
            raise InputError(
                "distinct() as a target asks for recommendations. Leave --task out, or write "
                "count(DISTINCT ...) for a number."
            )
        return ModelSpec.parse({"task": "recommend", "repeats_allowed": True} | given)

    def outcomes(self, store: Store, manifest: ModelManifest) -> list[Outcome]:
        from hopline.workers.kinds.linked.question.lists.outcomes import measure_lists
        from hopline.workers.kinds.linked.question.outcomes import find_outcomes

        return find_outcomes(store, manifest, measure_lists)

    def usual_flips(self, old: Model, new: Model) -> float:
        return new.manifest.training.usual_flips

    def own_worse(self, old: Model, new: Model) -> Check:
        from hopline.workers.inference.lists.worse import check_worse_lists

        return check_worse_lists(old.manifest, new.manifest)


KIND = ListQuestion()
