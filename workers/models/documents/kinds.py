"""The types of model for documents. Each is linear in a text's words."""

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.workers.models.kind import ModelType, Shape, scoring_bytes
from hopline.workers.models.kinds import KINDS as TABLE_KINDS
from hopline.workers.runtime.memory import MIB

_PANEL_BYTES = 6 * 4 * 32
"""For a document or a word: its row of each panel that is held at once."""
_DUAL_BYTES = 32 * 8
"""For a document and an output: its share and its logit in each vector of L-BFGS."""


def _bytes(shape: Shape, spec: ModelSpec) -> int:
    """`shape.columns` counts the words. Tokens, edges and the words' weights can lie in files."""
    fitting = (
        _PANEL_BYTES * (shape.nodes + shape.columns) + _DUAL_BYTES * shape.nodes * shape.outputs
    )
    return 64 * MIB + max(fitting, scoring_bytes(shape.nodes, shape.outputs, shape.outputs))


def _check(propagation: PropagationSpec, spec: ModelSpec) -> None:
    refused = {
        "--filter stack": propagation.filter == "stack",
        f"--normalization {propagation.normalization}": propagation.normalization != "symmetric",
        "--self-loops none": propagation.self_loops == "none",
        "--optimizer adam": spec.optimizer == "adam",
        "--correct-and-smooth": spec.correct_and_smooth,
    }
    for option in filter(refused.get, refused):
        raise InputError(f"{option} can't be used on documents. Leave it out.")


_DEFAULTS = {"optimizer": "lbfgs", "l2": None, "epochs": None}

KINDS: dict[str, ModelType] = {
    name: ModelType(
        "models.documents.fitting",
        False,
        _DEFAULTS,
        TABLE_KINDS[name].propagation_defaults,
        _bytes,
        _check,
    )
    for name in ("sgc", "ssgc", "linear")
}
