"""Ranking from the stored edges: its memory and its versions."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.lists.trainer import ListTrainer
from hopline.workers.inference.lists.versions import fit_lists, ranking_options, refresh_lists
from hopline.workers.ingest.outline import Outline
from hopline.workers.kinds.interactions.stored import edges_of, items_of, record_of
from hopline.workers.models.ranking.memory import minimum_bytes
from hopline.workers.models.stage import Trained


class EdgeTrainer(ListTrainer):
    def fit(self, graph: Graph, propagation: PropagationSpec, spec: ModelSpec) -> Trained:
        if not graph.manifest.report["split"]["train"]:
            raise InputError("No edge is for training. Check the split column.")
        # Where the table gave the split, the lists that are served are those that were measured.
        options = ranking_options(spec, record_of(graph.manifest).split_by != "column")
        return fit_lists(self._context, graph, items_of(graph), edges_of(graph), spec, options)

    def apply(self, model: Model, graph: Graph) -> Trained:
        return refresh_lists(self._context, model, graph, items_of(graph), edges_of(graph))

    def minimum_bytes(self, spec: ModelSpec, outline: Outline) -> int:
        sizes = outline.nodes, outline.items, outline.entries, outline.features
        return minimum_bytes(*sizes, ranking_options(spec, True))
