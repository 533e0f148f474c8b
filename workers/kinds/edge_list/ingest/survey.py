"""All that is learnt before the heavy work: the tables, the nodes and the encoders."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.description import ColumnRecord, GraphDescription
from hopline.workers.ingest.column_warnings import id_warnings, listing_warnings, total_warnings
from hopline.workers.ingest.columns import Fitted, fit_columns
from hopline.workers.ingest.edge_tables.features import encoding_bytes
from hopline.workers.ingest.edge_tables.preparing import (
    check_weights,
    plain_edges,
)
from hopline.workers.ingest.edge_tables.roles import (
    EdgeTable,
    check_named_columns,
    edge_roles,
    ignored_twice,
    node_roles,
    node_rules,
)
from hopline.workers.ingest.guessing import guess_outline
from hopline.workers.ingest.kind import Ingestion
from hopline.workers.ingest.new_ids import find_new_ids
from hopline.workers.ingest.node_keys import NodeKeys, read_keys
from hopline.workers.ingest.nodes import Nodes, check_split_dates, decode_keys, decoding_bytes
from hopline.workers.ingest.opening import open_input, with_input_types
from hopline.workers.ingest.outline import Outline
from hopline.workers.ingest.report import (
    column_records,
    describe_graph,
    feature_record,
    reading_counts,
    reading_warnings,
)
from hopline.workers.ingest.roles import InputTable, TableRules
from hopline.workers.kinds.edge_list.datasets.convert import open_dataset
from hopline.workers.kinds.edge_list.ingest.adjacency import sorting_bytes
from hopline.workers.kinds.edge_list.ingest.dated_split import refuse_timed_edges
from hopline.workers.kinds.edge_list.ingest.edges import MAP_BYTES
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import NODE_BYTES, TooLittleMemoryError
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.table import Table


@dataclass(frozen=True)
class Survey:
    tables: list[InputTable]
    edges: EdgeTable
    nodes: Nodes
    added: int
    fitted: Fitted
    warnings: list[str]
    """Of how the edges were read."""

    def describe(
        self, filled: Counter[str] | None = None, warnings: Iterable[str] = (), **notes: object
    ) -> GraphDescription:
        """Without `filled`, missing values are counted as they were when fitting."""
        encoders, edges, columns = self.fitted.encoders, self.edges, list[ColumnRecord]()
        for node in self.tables:
            columns += column_records(node, encoders.columns, filled, self.fitted.unseen)
        random = (encoder for encoder in encoders.columns if encoder.type == "random")
        columns += [feature_record("nodes", "random", encoder) for encoder in random]
        for name in edges.table.names:
            columns.append(ColumnRecord(table="edges", name=name, role=edges.role(name)))
        of_nodes = [(node.name, node.table) for node in self.tables]
        columns = with_input_types(columns, [*of_nodes, ("edges", edges.table)])
        notes |= {
            "edge_rows": edges.table.rows,
            "added_nodes": self.added,
            "filled_values": sum(column.missing or 0 for column in columns),
            **reading_counts([*(node.table for node in self.tables), edges.table]),
        }
        warnings = [*self._warnings(), *warnings]
        return describe_graph(self.nodes, encoders.width, columns, notes, warnings)

    def _warnings(self) -> Iterator[str]:
        if self.tables:
            yield from total_warnings(self.nodes.ids, self.tables[0].table.rows)
        yield from id_warnings(self.nodes.ids)
        yield from listing_warnings(self.nodes.ids, len(self.nodes.ids) - self.added)
        yield from reading_warnings(self.tables, [self.edges.table])
        yield from self.warnings
        if not self.edges.table.rows and self.edges.table.skipped["later"]:
            yield "Every edge is later than --as-of, so each node keeps its own features."
        elif not self.edges.table.rows:
            yield "The edge table has no rows, so each node keeps its own features."


def survey(job: Ingestion, given: Encoders | None = None) -> Survey:
    """Stores the ids, and gives them mapped from there. `given` are the encoders of `job.like`."""
    context, draft, scratch, spec = job.context, job.draft, job.scratch, job.inputs.spec
    rules = node_rules(spec, given)
    node_tables, open_edges = _open_tables(job, rules)
    tables = node_roles(node_tables, rules)

    keys = read_keys(context, f"{scratch}/keys", tables)
    of_nodes, listed = [node.table for node in tables], len(keys.ids)
    node_columns = [name for table in of_nodes for name in table.names]
    opened = edge_roles(open_edges(keys.ids if tables else None), spec, node_columns)
    if job.like:
        check_weights(opened, job.like)
    else:
        check_named_columns(tables, opened, spec)
    edges = plain_edges(context, f"{scratch}/edges", opened, spec)
    if spec.unknown_nodes == "add" or not tables:
        keys = _with_ids_of_edges(context, keys, edges, spec)
    if not len(keys.ids):
        raise InputError(
            f"{edges.table.address} has no edges, so there are no nodes. Give --nodes."
        )
    count, entries = len(keys.ids), edges.table.rows * (1 if spec.directed else 2)
    weighted = bool(edges.weight) or spec.duplicates == "sum"

    def ingest_bytes(width: int, numbers: int) -> int:
        encoding = encoding_bytes(tables, count, width, numbers)
        task = max(MAP_BYTES, encoding, sorting_bytes(entries, weighted))
        return decoding_bytes(keys, spec) + 8 * count + task

    try:
        nodes = decode_keys(context, keys, spec)
        if given is None:
            check_split_dates(nodes, spec)
            if nodes.split_by_date:
                refuse_timed_edges(tables, opened, spec)
        fitted = fit_columns(context, tables, nodes, spec, given)
    except TooLittleMemoryError:
        guessed = guess_outline(tables, keys, spec)
        needed = ingest_bytes(guessed.features, guessed.features)
        job.check_budget(replace(guessed, reading_bytes=needed, entries=entries))
        raise
    encoders = fitted.encoders
    tables = [node.without(encoders.left_out) for node in tables]
    needed = ingest_bytes(encoders.width, len(encoders.numbers))
    job.check_budget(
        replace(Outline.of(nodes, encoders.width), reading_bytes=needed, entries=entries)
    )
    draft.save_ids(keys.ids)
    draft.files.remove(keys.prefix)
    warnings = [*ignored_twice(of_nodes, edges.table, spec)]
    nodes = replace(nodes, ids=draft.load_ids())
    return Survey(tables, edges, nodes, count - listed, fitted, warnings)


def _with_ids_of_edges(
    context: Context, keys: NodeKeys, edges: EdgeTable, spec: GraphSpec
) -> NodeKeys:
    """Also those that a file names without an edge, as the size of a matrix does."""
    table = edges.table
    alone = replace(table, spans=table.unpaired).rows
    context.budget.require(NODE_BYTES * alone, f"hold the {alone:,} nodes of {table.address}")
    named, ends = (
        replace(table, spans=[*table.spans, *table.unpaired]),
        [edges.source, edges.target],
    )
    new = find_new_ids(context, f"{keys.prefix}/new", keys, named, ends, spec.null)
    return keys.with_more(context, new)


def _open_tables(
    job: Ingestion, rules: TableRules
) -> tuple[list[Table], Callable[[IdIndex | None], Table]]:
    """The node tables, and a way to open the edges once the ids can tell a header from data."""
    context, scratch, spec, sources = job.context, job.scratch, rules.spec, job.inputs.sources
    if spec.dataset:
        only, edges = open_dataset(context, scratch, sources[0], spec)
        return [only], lambda ids: edges
    nodes = [
        open_input(context, f"{scratch}/nodes-{at}", address, sources[at], rules, job.like)
        for at, address in enumerate(spec.nodes)
    ]
    return nodes, lambda ids: open_input(
        context,
        f"{scratch}/edges",
        " and ".join(spec.edge_addresses),
        sources[-1],
        TableRules("edges", spec),
        job.like,
        Expected(spec, True, ids, spec.unknown_nodes == "add", "edges"),
    )
