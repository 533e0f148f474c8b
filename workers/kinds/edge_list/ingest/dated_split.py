"""Nodes that are split by date, beside edges with times. Every node would see the later edges."""

import re

import tomlkit

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.ingest.roles import InputTable
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.times import looks_like_times

_JUDGED_COLUMNS, _JUDGED_ROWS = 64, 1024


def refuse_timed_edges(tables: list[InputTable], edges: EdgeTable, spec: GraphSpec) -> None:
    """It must see the edges with all their columns."""
    if not (time := edges.time or _time_column(edges, spec)):
        return
    nodes = next(own for own in tables if "split" in own.keys)
    of_nodes = {"path": nodes.table.address, "id_column": nodes.id}
    of_nodes |= {"label_column": spec.label_column, "time_column": nodes.keys["split"]}
    links = tomlkit.inline_table()
    links.update({edges.source: "nodes", edges.target: "nodes"})
    of_edges = {"path": edges.table.address, "time_column": time, "links": links}
    config = {"graph": {"predict": "nodes", "tables": {"nodes": of_nodes, "edges": of_edges}}}
    instead = " in place of --time-column" if edges.time else ""
    raise InputError(
        f"The nodes are split by date, and the edges have times in {quote(time)}. In an edge list "
        "every node sees the edges that came after it, so the test figure would be too high. If "
        f"the edges were always there, give --ignore-column {quote(f'edges.{time}')}{instead}. "
        "Otherwise give this as --config, so that each node sees only its own past:\n\n"
        + tomlkit.dumps(config).strip()
    )


def _time_column(edges: EdgeTable, spec: GraphSpec) -> str | None:
    table = edges.table
    ignored = [re.sub(r"^edges\.", "", name) for name in spec.ignore_column]
    unused = [name for name in table.names if name not in edges.columns]
    unused = [name for name in unused if not find_name(ignored, name)][:_JUDGED_COLUMNS]
    if not unused or not table.rows:
        return None
    _, first = next(table.batches(unused, _JUDGED_ROWS))
    dated = (one for one in unused if looks_like_times(one, marked_null(first[one], spec.null)))
    return next(dated, None)
