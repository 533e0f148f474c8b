"""The kinds of graph, by the name that a spec and a manifest have as their `kind`."""

from hopline.workers.ingest.kind import GraphKind
from hopline.workers.kinds.documents.ingest import Documents
from hopline.workers.kinds.edge_list.ingest.stage import EdgeList
from hopline.workers.kinds.linked.ingest.stage import LinkedTables

GRAPH_KINDS: dict[str, GraphKind] = {
    "edge_list": EdgeList(),
    "documents": Documents(),
    "linked": LinkedTables(),
}
