"""Documents: a table of texts, which their words join."""

from hopline.storage.graphs.contents import ID_FILES, node_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Answerer
from hopline.workers.ingest.kind import Ingester
from hopline.workers.kinds.documents.model.model_type import WordRegression
from hopline.workers.kinds.kind import Kind
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.registry import SSGC


class Documents(Kind):
    """X is the identity, so it has no propagator: its models multiply by S as they are fitted.

    It has no updater either, as one more document changes the weight of every word.
    """

    name = "documents"
    noun = "documents"
    input_flags = "--documents"
    model_types = {
        "sgc": WordRegression(),
        "ssgc": WordRegression(**SSGC),
        "linear": WordRegression(hops=0),
    }
    compared = ["linear", "sgc"]

    @property
    def ingester(self) -> Ingester:
        from hopline.workers.kinds.documents.ingest import DocumentIngester

        return DocumentIngester()

    def stored_files(self, graph: Graph) -> list[str]:
        corpus = [f"corpus/{name}" for name in ("tokens", "starts", "frequencies")]
        return [*node_files(graph.manifest), *corpus, *(f"words/{name}" for name in ID_FILES)]

    def answerer(self, model: Model, config: TrainingConfig) -> Answerer:
        from hopline.workers.kinds.documents.score import DocumentAnswers

        return DocumentAnswers(model)


KIND = Documents()
