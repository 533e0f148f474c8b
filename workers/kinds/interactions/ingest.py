"""Ingest of edges to rank: the ids of both ends, the items' features, and then the edges."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.backends.files import Files
from hopline.storage.graphs.description import (
    ColumnRecord,
    GraphDescription,
    InteractionsRecord,
    SplitBy,
)
from hopline.storage.graphs.graph import UNLABELLED, Graph, GraphDraft
from hopline.storage.manifests import GraphContents, GraphManifest
from hopline.storage.models.model import ITEMS
from hopline.workers.ingest.columns import Fitted, fit_columns
from hopline.workers.ingest.edge_tables.features import encoding_bytes, write_features
from hopline.workers.ingest.edge_tables.preparing import check_weights, plain_edges
from hopline.workers.ingest.edge_tables.roles import EdgeTable, check_named_columns, node_roles
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.labels.distinct import DistinctLabels
from hopline.workers.ingest.node_keys import read_keys
from hopline.workers.ingest.nodes import Nodes, graph_digest, save_nodes
from hopline.workers.ingest.opening import open_input, with_input_types
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.report import (
    column_records,
    describe_graph,
    reading_counts,
    reading_warnings,
)
from hopline.workers.ingest.roles import InputTable, TableRules
from hopline.workers.kinds.interactions.ends import Ends, keys_of, with_ids_of
from hopline.workers.kinds.interactions.reading import SPILLING, is_mirrored, read_edges
from hopline.workers.kinds.interactions.sorting import (
    Layout,
    SortedEdges,
    sort_edges,
    sorting_bytes,
)
from hopline.workers.kinds.interactions.stored import EDGES, encoders_of, record_of
from hopline.workers.kinds.interactions.tables import (
    item_rules,
    unused_times,
    with_item_ids,
    with_roles,
)
from hopline.workers.kinds.interactions.waiting import save_waiting
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.listing import find_sources


class InteractionsIngester:
    def find_inputs(self, spec: GraphSpec) -> Inputs:
        """The files of each table of items, and then those of the edges."""
        edges = [source for address in spec.edge_addresses for source in find_sources(address)]
        roles = ["nodes"] * len(spec.nodes) + ["edges"]
        return Inputs(spec, [*map(find_sources, spec.nodes), edges], roles)

    def learnt(self, files: Files, like: GraphManifest) -> str:
        encoders = encoders_of(Graph(files, like))
        return encoders.model_dump_json() if encoders else "no features"

    def preview(self, job: Ingestion) -> GraphDescription:
        return _survey(job).describe(None, {})

    def build(self, job: Ingestion) -> GraphContents:
        context, draft, scratch, spec = job.context, job.draft, job.scratch, job.inputs.spec
        found, features, filled = _survey(job), "", Counter[str]()
        items = save_ends(draft, ends := found.ends)
        if found.fitted:
            encoders, count = found.fitted.encoders, len(ends.items.ids)
            (found.given or encoders).save(items.files, items.data)
            features, filled = write_features(
                context, items, f"{scratch}/features", found.tables, encoders, count, spec.null
            )
        read = read_edges(context, f"{scratch}/spills", found.edges, ends, spec)
        save_waiting(draft.files, draft.data, read)
        prefix = f"{draft.data}/{EDGES}"
        edges = sort_edges(context, f"{scratch}/blocks", prefix, read.spills, ends, found.layout)
        described = found.describe(filled, {"dropped_edges": read.dropped, "loops": read.loops})
        return contents_of(described, ends, found.layout, edges, features)


def save_ends(draft: GraphDraft, ends: Ends) -> GraphDraft:
    """Gives the draft of the items."""
    items = GraphDraft(draft.files, f"{draft.data}/{ITEMS}")
    draft.save_ids(ends.sources.ids)
    save_nodes(draft, unlabelled(ends.sources.ids))
    items.save_ids(ends.items.ids)
    return items


def unlabelled(ids: IdIndex) -> Nodes:
    return Nodes(ids, np.full(len(ids), UNLABELLED, np.int32), DistinctLabels(from_texts([])))


def describe(
    ends: Ends,
    layout: Layout,
    features: int,
    columns: list[ColumnRecord],
    notes: Mapping[str, object],
    warnings: Iterable[str],
) -> GraphDescription:
    assert layout.spec.ranks
    record = InteractionsRecord(
        task=layout.spec.ranks,
        items=len(ends.items.ids),
        timed=layout.timed,
        split_by=layout.split_by,
    )
    shown = {"interactions": record.model_dump() | {"sources": len(ends.sources.ids)}}
    nodes = unlabelled(ends.sources.ids)
    described = describe_graph(nodes, features, columns, {**notes, **shown}, warnings)
    return described.model_copy(update={"interactions": record})


def contents_of(
    described: GraphDescription, ends: Ends, layout: Layout, edges: SortedEdges, features: str
) -> GraphContents:
    """`features` is the digest of the items' features."""
    report = described.report | {"split": edges.split, "merged_edges": edges.merged}
    report["interactions"] = described.report["interactions"] | {"edges": edges.split}
    if layout.split_by == "time" and not edges.split["test"]:
        unmeasured = "No edge is late enough for the test. Check the times, and any --test-from."
        report["warnings"] = [*described.report["warnings"], unmeasured]
    items = graph_digest(ends.items.ids, "", features)
    return GraphContents(
        **dict(described) | {"report": report},
        edges=edges.edges,
        directed=not is_mirrored(layout.spec),
        weighted=layout.weighted,
        digest=graph_digest(ends.sources.ids, edges.digest, items),
    )


@dataclass(frozen=True)
class _Survey:
    tables: list[InputTable]
    edges: EdgeTable
    ends: Ends
    layout: Layout
    fitted: Fitted | None
    """None where the items have no features."""
    given: Encoders | None

    def describe(self, filled: Counter[str] | None, notes: dict[str, object]) -> GraphDescription:
        edges, fitted, columns = self.edges, self.fitted, list[ColumnRecord]()
        encoders = fitted.encoders.columns if fitted else []
        for own in self.tables:
            columns += column_records(own, encoders, filled, fitted.unseen if fitted else None)
        for name in edges.table.names:
            columns.append(ColumnRecord(table="edges", name=name, role=edges.role(name)))
        tables = [*((own.name, own.table) for own in self.tables), ("edges", edges.table)]
        notes = notes | reading_counts([table for _, table in tables])
        notes["edge_rows"] = edges.table.rows
        notes["filled_values"] = sum(column.missing or 0 for column in columns)
        warnings = [*reading_warnings(self.tables, [edges.table]), *unused_times(edges)]
        width = fitted.encoders.width if fitted else 0
        columns = with_input_types(columns, tables)
        return describe(self.ends, self.layout, width, columns, notes, warnings)


def _survey(job: Ingestion) -> _Survey:
    context, scratch, spec = job.context, job.scratch, job.inputs.spec
    given = encoders_of(Graph(job.draft.files, job.like)) if job.like else None
    edges, tables = _open_tables(job, given)
    items = read_keys(context, f"{scratch}/items", tables)
    ends = with_ids_of(
        context, Ends(keys_of(context, f"{scratch}/sources", []), items), edges, spec
    )
    if not (len(ends.sources.ids) and len(ends.items.ids)):
        raise InputError(f"No row of {edges.table.address} has both ends. Check its columns.")
    fitted = None
    if any(own.features for own in tables):
        fitted = fit_columns(context, tables, unlabelled(ends.items.ids), spec, given)
        tables = [own.without(fitted.encoders.left_out) for own in tables]
        fitted = fitted if any(own.features for own in tables) else None
    job.check_budget(_outline(tables, edges, ends, fitted, spec))
    return _Survey(tables, edges, ends, _layout(edges, spec, job.like), fitted, given)


def _open_tables(job: Ingestion, given: Encoders | None) -> tuple[EdgeTable, list[InputTable]]:
    context, scratch, spec, like = job.context, job.scratch, job.inputs.spec, job.like
    *of_items, of_edges = job.inputs.sources
    address, expected = " and ".join(spec.edge_addresses), Expected(spec, True, title="edges")
    table = open_input(
        context, f"{scratch}/edges", address, of_edges, TableRules("edges", spec), like, expected
    )
    edges, rules = with_roles(table, spec, like), item_rules(spec, given, bool(like))
    opened = [
        open_input(context, f"{scratch}/nodes-{at}", own, of_items[at], rules, like)
        for at, own in enumerate(spec.nodes)
    ]
    tables = node_roles(opened, with_item_ids(rules, opened, edges.target))
    if like:
        check_weights(edges, like)
    else:
        check_named_columns(tables, edges, spec)
    edges = plain_edges(context, f"{scratch}/plain", edges, spec)
    if not edges.table.rows:
        raise InputError(f"{address} has no edges to learn from. Check it, and any --as-of.")
    return edges, tables


def _layout(edges: EdgeTable, spec: GraphSpec, like: GraphManifest | None) -> Layout:
    """A model that leaves out a table's own test edges must find none in a table without them."""
    given = edges.split or (like and record_of(like).split_by == "column")
    split_by: SplitBy = "column" if given else "time" if edges.time else "chance"
    if (spec.val_from or spec.test_from) and split_by != "time":
        raise InputError("--val-from and --test-from need --time-column, and no split column.")
    weighted = bool(edges.weight) or (spec.duplicates == "sum" and not edges.time)
    return Layout(spec, weighted, bool(edges.time), split_by)


def _outline(
    tables: list[InputTable], edges: EdgeTable, ends: Ends, fitted: Fitted | None, spec: GraphSpec
) -> Outline:
    sources, items = ends.sources.ids, len(ends.items.ids)
    width, encoding = 0, 0
    if fitted:
        width = fitted.encoders.width
        encoding = encoding_bytes(tables, items, width, len(fitted.encoders.numbers)) + 8 * items
    sorting = sorting_bytes(len(sources), items).minimum_bytes
    return replace(
        Outline.of(unlabelled(sources), width),
        reading_bytes=max(SPILLING.minimum_bytes, sorting, encoding),
        entries=edges.table.rows * (1 + is_mirrored(spec)),
        items=items,
    )
