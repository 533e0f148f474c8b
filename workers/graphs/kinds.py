"""The kinds of graph, by the name that a spec and a manifest have as their `kind`."""

from hopline.workers.graphs.documents.ingest import Documents
from hopline.workers.graphs.edge_list.ingest import EdgeList
from hopline.workers.graphs.kind import GraphKind
from hopline.workers.graphs.linked.ingest import LinkedTables

GRAPH_KINDS: dict[str, GraphKind] = {
    "tables": EdgeList(),
    "documents": Documents(),
    "linked": LinkedTables(),
}
