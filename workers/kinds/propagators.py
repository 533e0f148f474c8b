"""How each kind of graph gets its feature sets."""

from hopline.workers.kinds.documents.features.propagator import DocumentPropagator
from hopline.workers.kinds.edge_list.features.propagator import EdgeListPropagator
from hopline.workers.kinds.linked.features.propagator import LinkedPropagator
from hopline.workers.propagate.kind import Propagator

PROPAGATORS: dict[str, Propagator] = {
    "edge_list": EdgeListPropagator(),
    "documents": DocumentPropagator(),
    "linked": LinkedPropagator(),
}
