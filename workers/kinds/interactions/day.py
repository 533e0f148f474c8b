"""Opening one day's files: items to add or to remove, and edges to add or to remove."""

from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.arrays.ids import IdIndex, distinct_ids, mapped_ids
from hopline.workers.ingest.change_files import Keys, by_id, ids_of, open_changes
from hopline.workers.ingest.changes import Update, ids_in
from hopline.workers.ingest.edge_tables.preparing import check_weights, plain_edges
from hopline.workers.ingest.edge_tables.roles import EdgeTable, node_roles
from hopline.workers.ingest.id_spellings import respelled, spelled_as
from hopline.workers.ingest.kind import DaySize
from hopline.workers.ingest.roles import InputTable, TableRules
from hopline.workers.kinds.interactions.tables import item_rules, with_item_ids, with_roles
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_name
from hopline.workers.tables.table import Table


@dataclass(frozen=True)
class Day:
    items: list[InputTable]
    removed: pa.Array
    """The ids of the items to remove."""
    edges: list[EdgeTable]
    """Whatever split they have is not read."""
    cut: tuple[pa.Array, pa.Array]
    """The sources and the targets of the edges to remove."""


def open_day(update: Update, items: IdIndex, encoders: Encoders | None) -> Day:
    """`items` and `encoders` are those of the old graph."""
    if any("." in option for option in update.changes.files):
        raise InputError("--rows and --remove-rows go with linked tables. Give --nodes or --edges.")
    tables, removed = _open_items(update, items, encoders)
    spec, like = update.spec, update.graph.manifest
    rules, expected = TableRules("edges", spec), Expected(spec, True, title="edges")
    keys = Keys(lambda table: pair_ids(*_ends(update, spec, [table])), repeat=True)
    given, adding = open_changes(update, "edges", rules, keys, expected), []
    for at, table in enumerate(given.rows):
        if (found := replace(with_roles(table, spec, like), split=None)).weight:
            check_weights(found, like)
        prefix = f"{update.scratch}/plain-{at}"
        adding.append(plain_edges(update.context, prefix, found, spec, update.read_until))
    cut = [*update.open("remove_edges", rules, expected), *given.removed]
    return Day(tables, removed, adding, _ends(update, spec, cut))


def measure_day(update: Update) -> DaySize:
    """The edges to add are never held."""
    held = ("nodes", "remove_nodes", "remove_edges")
    return DaySize(sum(map(update.count_rows, held)), 0)


def pair_ids(sources: pa.Array, targets: pa.Array) -> pa.Array:
    ends = (ids.cast(pa.large_string()) for ids in (sources, targets))
    return pc.binary_join_element_wise(*ends, from_texts(["\x1f"])[0])


def _open_items(
    update: Update, known: IdIndex, encoders: Encoders | None
) -> tuple[list[InputTable], pa.Array]:
    like, rules = update.graph.manifest, item_rules(update.spec, encoders, trained=True)
    named = partial(with_item_ids, rules, target=like.column_with("target"))
    if (own := like.column_with("id")) and update.spec.is_default("id_column"):
        rules = replace(rules, spec=update.spec.model_copy(update={"id_column": own}))
    given = open_changes(update, "nodes", rules, by_id(rules))
    listed = update.open("remove_nodes", rules)
    doomed = [
        ids_of(update, listed, named(listed)),
        ids_of(update, [*given.removed, *given.left_out], rules),
    ]
    tables = node_roles(given.rows, named(given.rows)) if given.rows else []
    tables = [replace(one, table=respelled(one.table, one.id, known)) for one in tables]
    return tables, distinct_ids(spelled_as(known, mapped_ids(doomed)))


def _ends(update: Update, spec: GraphSpec, tables: list[Table]) -> tuple[pa.Array, pa.Array]:
    """An edge that is removed needs no weight and no time."""
    update.require_memory(sum(table.rows for table in tables))
    found = []
    for table in tables:
        defaults = {"weight_column": "weight", "time_column": None}
        absent = {
            option: default
            for option, default in defaults.items()
            if not find_name(table.names, getattr(spec, option) or "")
        }
        found.append(with_roles(table, spec.model_copy(update=absent), update.graph.manifest))
    return (
        mapped_ids(ids_in([(one.table, one.source) for one in found])),
        mapped_ids(ids_in([(one.table, one.target) for one in found])),
    )
