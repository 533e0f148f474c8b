"""A question of linked tables. The nodes are its entities, at the current cutoff."""

from collections.abc import Mapping
from typing import Any

from hopline._arrays import Floats, Int32s
from hopline.specs.graph import GraphSpec
from hopline.specs.model import ModelSpec
from hopline.storage.graphs.contents import node_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.graphs.question import BACKTEST, Outcome
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.store import Store
from hopline.workers.ingest.kind import Ingester, Updater
from hopline.workers.kinds.linked.kind import LinkedTables
from hopline.workers.kinds.linked.question.plan import Plan

_DEFAULTS = {"truth": {"positive": "true"}, "number": {"task": "regression"}, "text": {}}


class Question(LinkedTables):
    name = "linked.question"

    def narrowed(self, spec: GraphSpec) -> str:
        from hopline.workers.kinds.linked.question.language import parse_target

        assert spec.question
        ranks = parse_target(str(spec.question.target)).answer == "list"
        return f"{self.name}.lists" if ranks else self.name

    @property
    def ingester(self) -> Ingester:
        from hopline.workers.kinds.linked.question.ingest import QuestionIngester

        return QuestionIngester()

    @property
    def updater(self) -> Updater:
        from hopline.workers.kinds.linked.question.update import update_question
        from hopline.workers.kinds.linked.update.day import measure_linked

        return Updater(update_question, measure_linked)

    def stored_files(self, graph: Graph) -> list[str]:
        own = [Plan.FILE, "admitted"]
        if (examples := graph.as_labelled()) is not graph:
            names = [*node_files(examples.manifest), "examples", "times"]
            own += [f"{BACKTEST}/{name}" for name in names]
        return [*super().stored_files(graph), *own]

    def with_task(self, options: Mapping[str, Any], spec: ModelSpec) -> ModelSpec:
        from hopline.workers.kinds.linked.question.language import parse_target

        answer = parse_target(options["question"]["target"]).answer
        return ModelSpec.parse(_DEFAULTS[answer] | spec.model_dump(exclude_unset=True))

    def with_baselines(self, graph: Graph, model: ModelManifest) -> ModelManifest:
        from hopline.workers.kinds.linked.question.baselines import with_baselines

        return with_baselines(graph, model)

    def beside_ids(self, graph: Graph) -> None:
        """An entity's id is the user's own."""

    def outcomes(self, store: Store, manifest: ModelManifest) -> list[Outcome]:
        from hopline.workers.kinds.linked.question.outcomes import find_outcomes, measure_answers

        return find_outcomes(store, manifest, measure_answers)

    def usual_flips(self, old: Model, new: Model) -> float:
        from hopline.workers.kinds.linked.question.gates import usual_flips

        return usual_flips(self, old, new)

    def answers_on_examples(self, old: Model, new: Model, rows: Int32s) -> Floats | None:
        from hopline.workers.kinds.linked.question.gates import answers_on_examples

        return answers_on_examples(self, old, new, rows)


KIND = Question()
