"""Documents: a table of texts, which their words join."""

from collections.abc import Iterator

from hopline.errors import InputError
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.contents import ID_FILES, node_files
from hopline.storage.graphs.graph import Graph
from hopline.storage.models.model import Model
from hopline.workers.inference.gates.new_rows import Given, NewValues, new_values
from hopline.workers.inference.kind import Answerer
from hopline.workers.ingest.kind import Ingester
from hopline.workers.kinds.kind import Kind
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.models.registry import SSGC
from hopline.workers.runtime.memory import MIB

_PANEL_BYTES = 6 * 4 * 32
"""For a document or a word: its row of each panel that is held at once."""
_DUAL_BYTES = 32 * 8
"""For a document and an output: its share and its logit in each vector of L-BFGS."""


class WordRegression(ModelType):
    """A linear model of words. It builds a graph of all documents, or of those for training."""

    defaults = {"optimizer": "lbfgs", "l2": None, "epochs": None}
    precomputed = False
    needs_subgraphs = False

    def check(self, config: TrainingConfig) -> None:
        propagation, spec = config.propagation, config.spec
        refused = {
            "--filter stack": propagation.filter == "stack",
            f"--normalization {propagation.normalization}": propagation.normalization
            != "symmetric",
            "--self-loops none": propagation.self_loops == "none",
            "--optimizer adam": spec.optimizer == "adam",
        }
        for option in filter(refused.get, refused):
            raise InputError(f"{option} can't be used on documents. Leave it out.")

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        """`shape.columns` counts the words. Tokens, edges and weights can lie in files."""
        panels = _PANEL_BYTES * (shape.nodes + shape.columns)
        fitting = panels + _DUAL_BYTES * shape.nodes * shape.outputs
        return 64 * MIB + max(fitting, scoring_bytes(shape.nodes, shape.outputs, shape.outputs))

    def raw_input(self, graph: Graph) -> Array:
        return Array.open(graph.files, f"{graph.manifest.data}/corpus/tokens")

    def input_shape(self, graph: Graph, features: Array, outputs: int) -> Shape:
        manifest = graph.manifest
        return Shape(manifest.nodes, manifest.entries, manifest.features, outputs)

    def fit(self, problem: Problem) -> Fit:
        from hopline.workers.kinds.documents.model import fitting

        return fitting.fit(problem)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.kinds.documents.model import fitting

        return fitting.predict(model_input, weights)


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

    def new_values(self, old: Graph, new: Graph, given: Given | None) -> Iterator[NewValues]:
        from hopline.workers.kinds.documents.new_rows import DocumentRows

        return new_values(DocumentRows(old, old), DocumentRows(new, old), None)

    def answerer(self, model: Model, config: TrainingConfig) -> Answerer:
        from hopline.workers.kinds.documents.score import DocumentAnswers

        return DocumentAnswers(model)


KIND = Documents()
