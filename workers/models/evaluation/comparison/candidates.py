"""Which models are compared, and which of the request's options each is given."""

from dataclasses import dataclass

from hopline.errors import InputError
from hopline.specs.model import ModelName, ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.studies import CompareRequest
from hopline.storage.manifests import GraphManifest
from hopline.workers.models.config import with_defaults
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.registry import MODEL_TYPES, type_options

_FILTER = {"hops", "filter", "alpha"}
"""These are what tells sgc from linear, ssgc and the rest, so only sgc is given them."""


@dataclass(frozen=True)
class Candidate:
    propagation: PropagationSpec
    spec: ModelSpec
    refusal: str | None = None
    """Why it can't be trained with these options, or on this kind of graph."""

    @property
    def type(self) -> str:
        return self.spec.type

    @property
    def is_network(self) -> bool:
        return not MODEL_TYPES[self.type].precomputed


def candidates(kind: TrainKind, request: CompareRequest, graph: GraphManifest) -> list[Candidate]:
    """An option goes to each model that has a use for it. One that none has is refused."""
    usual = [name for name in kind.compared if MODEL_TYPES[name].precomputed or not graph.grouped]
    found = [_candidate(kind, request, name, graph) for name in request.models or usual]
    if all(candidate.refusal for candidate in found):
        raise InputError(str(found[0].refusal))
    unused = {
        *request.model.model_dump(exclude_defaults=True),
        *request.propagation.model_dump(exclude_defaults=True),
    }
    for candidate in found:
        unused -= candidate.spec.model_fields_set | candidate.propagation.model_fields_set
    for option in sorted(unused):
        raise InputError(
            f"None of the models has a use for --{option.replace('_', '-')}. Leave it out, or "
            "change --models."
        )
    return found


def _candidate(
    kind: TrainKind, request: CompareRequest, name: ModelName, graph: GraphManifest
) -> Candidate:
    shared = request.propagation.model_dump(
        exclude_defaults=True, exclude=None if name == "sgc" else _FILTER
    )
    propagation = PropagationSpec(**shared)
    try:
        defaults = kind.model_type(name).defaults
    except InputError as error:
        return Candidate(propagation, ModelSpec(type=name), str(error))
    others = type_options() - defaults.keys()
    if defaults.get("optimizer") == "adam":
        others.add("optimizer")
    elif request.model.optimizer != "adam":
        others.add("learning_rate")
    spec = ModelSpec(type=name, **request.model.model_dump(exclude_defaults=True, exclude=others))
    try:
        with_defaults(kind, propagation, spec, graph.grouped)
    except InputError as error:
        return Candidate(propagation, spec, str(error))
    return Candidate(propagation, spec)
