"""Which models are compared, and which of the request's options each is given."""

from dataclasses import dataclass

from hopline.errors import InputError
from hopline.specs.model import ModelSpec, ModelType
from hopline.specs.propagation import PropagationSpec
from hopline.specs.studies import CompareRequest
from hopline.storage.manifests import GraphManifest
from hopline.workers.models.kinds import KINDS, kind_of, with_defaults
from hopline.workers.models.networks.kinds import KINDS as NETWORKS

USUAL: list[ModelType] = ["linear", "mlp", "sgc", "ssgc", "sign", "gcn", "sampled-gcn"]
USUAL_FOR_DOCUMENTS: list[ModelType] = ["linear", "sgc"]

_FILTER = {"hops", "filter", "alpha"}
"""These are what tells sgc from linear, ssgc and the rest, so only sgc is given them."""
_PER_KIND = {option for kind in KINDS.values() for option in kind.defaults}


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
        return self.type in NETWORKS


def candidates(request: CompareRequest, graph: GraphManifest) -> list[Candidate]:
    """An option goes to each model that has a use for it. One that none has is refused."""
    usual = USUAL_FOR_DOCUMENTS if graph.kind == "documents" else USUAL
    usual = [name for name in usual if not (graph.grouped and name in NETWORKS)]
    found = [_entrant(request, name, graph) for name in request.models or usual]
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


def _entrant(request: CompareRequest, name: ModelType, graph: GraphManifest) -> Candidate:
    shared = request.propagation.model_dump(
        exclude_defaults=True, exclude=None if name == "sgc" else _FILTER
    )
    propagation = PropagationSpec(**shared)
    try:
        defaults = kind_of(name, graph.kind).defaults
    except InputError as error:
        return Candidate(propagation, ModelSpec(type=name), str(error))
    others = _PER_KIND - defaults.keys()
    if defaults.get("optimizer") == "adam":
        others.add("optimizer")
    elif request.model.optimizer != "adam":
        others.add("learning_rate")
    spec = ModelSpec(type=name, **request.model.model_dump(exclude_defaults=True, exclude=others))
    try:
        with_defaults(propagation, spec, graph.kind, graph.grouped)
    except InputError as error:
        return Candidate(propagation, spec, str(error))
    return Candidate(propagation, spec)
