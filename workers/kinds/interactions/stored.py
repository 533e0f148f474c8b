"""How the graph lies in the store. Its nodes are the sources, and the items have ids of their own.

Under `links` the items are the sources again, so that nothing else need tell the tasks apart.
"""

from hopline.storage.graphs.contents import ID_FILES, node_files
from hopline.storage.graphs.description import InteractionsRecord
from hopline.storage.graphs.graph import Graph
from hopline.storage.manifests import GraphManifest
from hopline.storage.models.model import ITEMS
from hopline.workers.models.ranking.edges import StoredEdges
from hopline.workers.tables.encoders.fitted import Encoders

EDGES = "edges"


def record_of(graph: GraphManifest) -> InteractionsRecord:
    assert graph.interactions
    return graph.interactions


def items_of(graph: Graph) -> Graph:
    """With the items as its nodes, for their ids and their features."""
    own = {"data": f"{graph.manifest.data}/{ITEMS}", "nodes": record_of(graph.manifest).items}
    return Graph(graph.files, graph.manifest.model_copy(update=own))


def encoders_of(graph: Graph) -> Encoders | None:
    """None where the items have no features."""
    items = items_of(graph).manifest
    return Encoders.load(graph.files, items.data) if items.features else None


def edges_of(graph: Graph) -> StoredEdges:
    manifest, record = graph.manifest, record_of(graph.manifest)
    one_graph = record.task == "links"
    return StoredEdges(
        graph.files,
        f"{manifest.data}/{EDGES}",
        sources=manifest.nodes,
        targets=record.items,
        entries=manifest.entries,
        weighted=manifest.weighted,
        timed=record.timed,
        one_graph=one_graph,
        directed=one_graph and manifest.directed,
        features=items_of(graph).features() if manifest.features else None,
    )


def edge_arrays(weighted: bool, timed: bool) -> list[str]:
    """Those that have a value for each entry."""
    return ["targets", "splits", *["weights"] * weighted, *["times"] * timed]


def stored_files(graph: Graph) -> list[str]:
    manifest, of_items = graph.manifest, [*ID_FILES]
    if encoders := encoders_of(graph):
        of_items += [Encoders.FILE, "features", *["numbers"] * bool(encoders.numbers)]
    of_edges = ["indptr", *edge_arrays(manifest.weighted, record_of(manifest).timed)]
    return [
        *node_files(manifest),
        *(f"{ITEMS}/{name}" for name in of_items),
        *(f"{EDGES}/{name}" for name in of_edges),
    ]
