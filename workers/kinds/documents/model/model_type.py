"""The model of a graph of documents, which is linear in a text's words."""

from hopline.errors import InputError
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.graph import Graph
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig, scoring_bytes
from hopline.workers.runtime.memory import MIB

_PANEL_BYTES = 6 * 4 * 32
"""For a document or a word: its row of each panel that is held at once."""
_DUAL_BYTES = 32 * 8
"""For a document and an output: its share and its logit in each vector of L-BFGS."""


class WordRegression(ModelType):
    """It builds its own graph of words, from all the documents or from those for training."""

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
