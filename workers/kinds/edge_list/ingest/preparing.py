"""What is done to an open table of edges before its ids are looked up."""

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.manifests import GraphManifest
from hopline.workers.kinds.edge_list.ingest.neighbours import one_edge_a_row
from hopline.workers.kinds.edge_list.ingest.roles import EdgeTable
from hopline.workers.kinds.edge_list.ingest.timing import edges_as_of
from hopline.workers.runtime.context import Context
from hopline.workers.tables.bad_values import quote


def plain_edges(context: Context, prefix: str, edges: EdgeTable, spec: GraphSpec) -> EdgeTable:
    """With one edge in each row, and none that is later than `--as-of`."""
    if spec.as_of and not spec.time_column:
        raise InputError("--as-of needs the time of each edge. Name it with --time-column.")
    edges = one_edge_a_row(context, f"{prefix}/listed", edges)
    return edges_as_of(context, f"{prefix}/earlier", edges, spec)


def check_weights(edges: EdgeTable, like: GraphManifest) -> None:
    """A model's features are smoothed with weights or without, and mean nothing the other way."""
    had = like.column_with("weight")
    if edges.table.rows and edges.weight and not had:
        raise InputError(
            f"{edges.table.address} has the weight column {quote(edges.weight)}, and the model was "
            f"trained without weights. Give --ignore-column {quote(f'edges.{edges.weight}')}, or "
            "train again with hopline run."
        )
    if edges.table.rows and had and not edges.weight:
        raise InputError(
            f"{edges.table.address} lacks the weight column {quote(had)}, which the model was "
            "trained with. Add it, or name it with --weight-column."
        )
