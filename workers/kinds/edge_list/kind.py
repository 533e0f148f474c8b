"""An edge list: one table of edges, with any tables of nodes."""

from collections.abc import Iterator
from contextlib import contextmanager

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.samples import ColumnSample
from hopline.workers.inference.gates.new_rows import Given, NewValues
from hopline.workers.inference.kind import Answerer
from hopline.workers.ingest.kind import Ingester, Updater
from hopline.workers.kinds.edge_list import candidates, contents
from hopline.workers.kinds.kind import Homophily, Kind
from hopline.workers.models.auto.candidates import Candidate
from hopline.workers.models.kind import Subgraphs
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.registry import MODEL_TYPES, stored_config
from hopline.workers.propagate.kind import Propagator
from hopline.workers.runtime.context import Context
from hopline.workers.tables.encoders.fitted import Encoders


class EdgeList(Kind):
    name = "edge_list"
    noun = "an edge list"
    input_flags = "--edges and --nodes"
    model_types = MODEL_TYPES
    compared = ["linear", "mlp", "sgc", "ssgc", "sign", "gcn", "sampled-gcn"]
    stores_edges = True

    @property
    def ingester(self) -> Ingester:
        from hopline.workers.kinds.edge_list.ingest.stage import EdgeListIngester

        return EdgeListIngester()

    @property
    def updater(self) -> Updater:
        from hopline.workers.kinds.edge_list.update import patching

        return Updater(patching.update_edge_list, patching.measure_edge_list)

    @property
    def propagator(self) -> Propagator:
        from hopline.workers.kinds.edge_list.features.propagator import EdgeListPropagator

        return EdgeListPropagator()

    @property
    def subgraphs(self) -> Subgraphs:
        from hopline.workers.kinds.edge_list.features import derived

        return Subgraphs(derived.subgraph, derived.rescaled, derived.deriving_bytes)

    @property
    def homophily(self) -> Homophily:
        from hopline.workers.kinds.edge_list.homophily import homophily

        return homophily

    def stored_files(self, graph: Graph) -> list[str]:
        return contents.stored_files(graph)

    def auto_candidates(self, graph: Graph) -> list[Candidate]:
        return candidates.auto_candidates(graph)

    def defaults_to_auto(self, graph: Graph) -> bool:
        return candidates.has_table_columns(graph)

    def has_random_features(self, graph: Graph) -> bool:
        encoders = Encoders.load(graph.files, graph.manifest.data).columns
        return all(encoder.type == "random" for encoder in encoders)

    def answerer(self, model: Model, config: TrainingConfig) -> Answerer | str:
        from hopline.workers.kinds.edge_list.score import groups, heads, rows

        manifest, head = model.manifest, config.model_type.head(model)
        if not head:
            return f"is a graph network ({manifest.type})"
        if not (isinstance(head, Head) and heads.reads_linear_features(manifest)):
            return rows.RowAnswers(model, config.propagation, head)
        answers = groups.GroupAnswers if manifest.grouped else heads.HeadAnswers
        return answers(model, config.propagation, head)

    def direct_outputs(
        self, context: Context, model: Model, graph: Graph, scratch: str
    ) -> Array | None:
        from hopline.workers.kinds.edge_list.score.projection import project_first

        return project_first(context, model, stored_config(self, model.manifest), graph, scratch)

    def column_samples(self, graph: Graph) -> Iterator[ColumnSample]:
        from hopline.workers.inference.diff.node_samples import node_samples

        return node_samples(graph)

    def new_values(self, old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
        from hopline.workers.inference.gates.node_values import node_values

        return node_values(old, new, given)

    def shared_edges(self, old: Graph, new: Graph) -> int | None:
        from hopline.workers.kinds.edge_list.diff.edges import shared_edges

        return shared_edges(old, new)

    @contextmanager
    def applying(self, model: Model, spec: GraphSpec) -> Iterator[None]:
        """One day's edges, given to `apply`, come without the nodes that the model has."""
        from hopline.workers.kinds.edge_list.ingest.edges import UnknownNodeError

        name, graph = model.manifest.name, model.graph()
        update = f"To add one day's rows to those that it has, use hopline update {name}."
        if spec.edges and not spec.nodes and not self.has_random_features(graph):
            raise InputError(f"The model needs the whole node table too. Give --nodes. {update}")
        try:
            yield
        except UnknownNodeError as error:
            if graph.ids().find_text([error.node])[0] < 0:
                raise
            raise InputError(
                f"{error.cause} The model has that node, and apply needs every node again. {update}"
            ) from None


KIND = EdgeList()
