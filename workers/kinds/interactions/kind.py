"""Edges from which to recommend, or to predict links. The nodes are the sources."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import Check
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.samples import ColumnSample
from hopline.workers.inference.gates.new_rows import Given, NewValues
from hopline.workers.inference.lookups import Lookup
from hopline.workers.ingest.kind import Ingester, Updater
from hopline.workers.kinds.interactions import stored
from hopline.workers.kinds.kind import Kind, Trainer
from hopline.workers.runtime.context import Context

if TYPE_CHECKING:
    from hopline.workers.inference.lists.answers import ListAnswers


class Interactions(Kind):
    name = "interactions"
    noun = "edges to recommend from"
    input_flags = "--edges"
    model_types = {}
    compared = []

    @property
    def ingester(self) -> Ingester:
        from hopline.workers.kinds.interactions.ingest import InteractionsIngester

        return InteractionsIngester()

    @property
    def updater(self) -> Updater:
        from hopline.workers.kinds.interactions.day import measure_day
        from hopline.workers.kinds.interactions.update import update_interactions

        return Updater(update_interactions, measure_day)

    def trainer(self, context: Context) -> Trainer:
        from hopline.workers.kinds.interactions.trainer import EdgeTrainer

        return EdgeTrainer(context)

    def stored_files(self, graph: Graph) -> list[str]:
        return stored.stored_files(graph)

    def with_task(self, options: Mapping[str, Any], spec: ModelSpec) -> ModelSpec:
        given, task = spec.model_dump(exclude_unset=True), options["ranks"]
        if given.get("task", task) != task:
            raise InputError(
                f"The graph was read for --task {task}. Leave --task out, or read it again."
            )
        return ModelSpec.parse(given | {"task": task})

    def answers(self, lookup: Lookup, model: Model) -> ListAnswers:
        from hopline.workers.inference.lists.answers import ListAnswers
        from hopline.workers.kinds.interactions.request import EdgeReader

        edges = stored.edges_of(model.graph())
        return ListAnswers(lookup, model, edges, EdgeReader(model.manifest.input))

    def column_samples(self, graph: Graph) -> Iterator[ColumnSample]:
        from hopline.workers.inference.diff.node_samples import node_samples

        return node_samples(stored.items_of(graph)) if graph.manifest.features else iter(())

    def new_values(self, old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
        from hopline.workers.kinds.interactions.new_rows import new_values

        return new_values(old, new, given)

    def own_worse(self, old: Model, new: Model) -> Check:
        from hopline.workers.inference.lists.worse import check_worse_lists

        return check_worse_lists(old.manifest, new.manifest)


KIND = Interactions()
