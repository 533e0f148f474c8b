"""How each kind of graph gets its feature sets."""

from hopline.workers.propagate.documents.propagator import DocumentPropagator
from hopline.workers.propagate.edge_list import EdgeListPropagator
from hopline.workers.propagate.kind import Propagator

PROPAGATORS: dict[str, Propagator] = {
    "tables": EdgeListPropagator(),
    "documents": DocumentPropagator(),
}
