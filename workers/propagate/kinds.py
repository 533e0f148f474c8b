"""How each kind of graph gets its feature sets."""

from hopline.workers.propagate.documents.propagator import DocumentPropagator
from hopline.workers.propagate.edge_list import EdgeListPropagator
from hopline.workers.propagate.kind import Propagator
from hopline.workers.propagate.linked.propagator import LinkedPropagator

PROPAGATORS: dict[str, Propagator] = {
    "tables": EdgeListPropagator(),
    "documents": DocumentPropagator(),
    "linked": LinkedPropagator(),
}
