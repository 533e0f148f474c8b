"""Opening a table of any kind of graph, with its `where`, `derive` and `time_format` applied."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from hopline.errors import InputError
from hopline.specs.columns import ColumnType
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.description import ColumnRecord, GraphDescription, InputType
from hopline.workers.ingest.columns import read_column
from hopline.workers.ingest.roles import TableRules, find_column
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import SURVEY_BYTES, Need
from hopline.workers.tables.as_text import marked_null
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.expressions.derivation import Derivation, named_columns, take_rows
from hopline.workers.tables.expressions.engine import ENGINE_BYTES
from hopline.workers.tables.expressions.inputs import TEXT, find_type
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_ends, find_name, fold
from hopline.workers.tables.formats.pieces import BATCH_BYTES, ParsedFile, PieceWriter
from hopline.workers.tables.rewriting import rewrite
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import BATCH_ROWS, Table, open_table

TOOLS_MARKS = [
    "__deleted", "_deleted", "_change_type", "__op", "_op", "_fivetran_deleted", "metadata$action",
    "_ab_cdc_deleted_at", "_sdc_deleted_at", "_hoodie_is_deleted", "_peerdb_is_deleted",
    "dbt_is_deleted", "__$operation",
]  # fmt: skip
"""The columns in which tools for change data capture mark removals."""

_FIRST_ROWS = 512
"""How many rows a task derives columns for, before it knows how large they are."""

Purpose = Literal["rows", "removals", "left out"]
"""What is wanted of a file: its rows; the keys of all its rows; or the keys of those that `where`
leaves out, since an update's row that no longer passes takes the stored one away."""


def survey_bytes(spec: GraphSpec) -> int:
    """What any reading of these tables needs, and so may use to learn their sizes."""
    own = (one.derive or one.where or one.time_format for one in spec.tables.values())
    computes = spec.derive or spec.where or spec.time_format or any(own)
    return SURVEY_BYTES + (ENGINE_BYTES if computes else 0)


def open_input(
    context: Context,
    prefix: str,
    address: str,
    sources: list[Source],
    rules: TableRules,
    like: GraphDescription | None,
    expected: Expected | None = None,
    purpose: Purpose = "rows",
) -> Table:
    """`like` is the graph of the model that the table is read for, if any. `expected` is given for
    a table of pairs, whose header is found in another way."""
    table = open_as_saved(context, prefix, address, sources, rules, expected)
    if like and purpose == "rows":
        _refuse_change_file(table, rules, like)
    return derived(context, prefix, table, rules, like, purpose)


def _refuse_change_file(table: Table, rules: TableRules, like: GraphDescription) -> None:
    """`apply` would pass over a column that the model doesn't know, and keep the deleted rows."""
    spec, names = rules.spec, table.names
    known = {fold(one.name) for one in like.columns if one.table == rules.name}
    ignored = {find_column(names, name, rules.name, names) for name in spec.ignore_column}
    conditions = " ".join(spec.expressions(rules.name)[1]).casefold()
    for name in (one for one in names if fold(one) in TOOLS_MARKS):
        if fold(name) not in known and name not in ignored and name.casefold() not in conditions:
            raise InputError(
                f"{table.address} looks like a change file, whose column {quote(name)} marks the "
                f"rows that were deleted. Give it to hopline update with --deleted-column "
                f"{quote(name)}, or leave those rows out with --where."
            )


def open_as_saved(
    context: Context,
    prefix: str,
    address: str,
    sources: list[Source],
    rules: TableRules,
    expected: Expected | None,
) -> Table:
    spec = rules.spec
    if not rules.needs_ids and rules.links:  # The header is the row that names this column.
        spec = spec.model_copy(update={"id_column": rules.links[0]})
    expected = expected or Expected(spec, False, title=rules.name)
    expected = replace(expected, spec=_for_header(expected.spec, rules.name))
    return open_table(context, prefix, address, sources, expected)


def with_input_types(
    columns: Iterable[ColumnRecord], tables: Iterable[tuple[str, Table]]
) -> list[ColumnRecord]:
    """A graph's columns, with how the expressions of these named tables read them."""
    types = {(name, own): kind for name, one in tables for own, kind in one.input_types.items()}
    return [one.model_copy(update={"read_as": types.get((one.table, one.name))}) for one in columns]


def derived(
    context: Context,
    prefix: str,
    table: Table,
    rules: TableRules,
    like: GraphDescription | None,
    purpose: Purpose,
) -> Table:
    """Written once, into scratch. Expressions read each column with the type it had in `like`."""
    stored = like.input_types(rules.name) if like else {}
    if not table.names or not (plan := _plan(table, rules, stored, purpose)):
        return table
    need = Need(table.task_bytes(table.names) + ENGINE_BYTES)
    tasks = _typing_tasks(table, rules, plan, stored)
    types = dict(zip(tasks, context.run("Typing columns", [*tasks.values()], need), strict=True))
    plan = replace(plan, types=dict.fromkeys(plan.inputs, TEXT) | types)
    names = [*dict.fromkeys([*table.names, *plan.derived])]
    change = partial(_derive_run, plan, rules, purpose)
    written = rewrite(context, f"{prefix}/derived", table, "Deriving columns", change, need)
    if purpose == "rows" and table.rows and not written.rows and not like:
        raise InputError(f"{plan.conditions[0].title} keeps no row of {table.address}. Check it.")
    changed = {*plan.derived, plan.time_column}
    return replace(
        written,
        names=names,
        complete=table.complete - changed,
        lists=table.lists - changed,
        categories=table.categories - changed,
        input_types=plan.types,
    )


def _for_header(spec: GraphSpec, table: str) -> GraphSpec:
    """A header is found by the name of a key. A derived key is in none, but its parts are."""
    derive, parts = spec.expressions(table)[0], {}
    for option in ("id_column", "source_column", "target_column"):
        if name := find_name([*derive], getattr(spec, option)):
            parts[option] = [*named_columns(table, name, derive[name]), name][0]
    return spec.model_copy(update=parts)


def _plan(
    table: Table, rules: TableRules, stored: dict[str, InputType], purpose: Purpose
) -> Derivation | None:
    spec, (derive, where) = rules.spec, rules.spec.expressions(rules.name)
    # A file that was saved with its derived columns is still read from their parts.
    raw = [
        name
        for name in table.names
        if not (stored and find_name([*derive], name) and not find_name([*stored], name))
    ]
    wanted = [*derive]
    if purpose != "rows":
        wanted = [name for name in _keys(wanted, rules) if name in derive]
    if purpose == "removals" or rules.joined:  # such a table may have no part in a derived column
        wanted = [name for name in wanted if _has_a_part(rules.name, name, derive, raw)]
    plan = Derivation.plan(rules.name, derive, [] if purpose == "removals" else where, raw, wanted)
    spelled = {find_name(table.names, name) or name: one for name, one in plan.derived.items()}
    plan = replace(plan, derived=spelled)
    if purpose == "rows":
        time = spec.time_column if rules.name == "edges" and not rules.has_section else rules.time
        plan = plan.with_time(spec.time_format, time, table.names)
    return plan if plan.formulas or plan.time_column else None


def _has_a_part(table: str, name: str, derive: dict[str, str], names: list[str]) -> bool:
    others = {other: sql for other, sql in derive.items() if other != name}
    parts = named_columns(table, name, derive[name])
    derived = filter(None, (find_name([*others], part) for part in parts))
    return any(find_name(names, part) for part in parts) or any(
        _has_a_part(table, other, others, names) for other in derived
    )


def _keys(names: list[str], rules: TableRules) -> list[str]:
    """Those of `names` that hold ids."""
    spec, is_edges = rules.spec, rules.name == "edges" and not rules.has_section
    found = find_ends(names, spec) if is_edges else [find_name(names, spec.id_column)]
    return [*filter(None, [*found, *(find_name(names, link) for link in rules.links)])]


def _copied(table: Table, rules: TableRules, plan: Derivation) -> list[str]:
    """An ignored column keeps its name, and its values aren't read."""
    spec, names = rules.spec, table.names
    roles = [getattr(spec, one) for one in GraphSpec.model_fields if one.endswith("_column")]
    needed = {find_name(names, one) for one in [*roles, rules.time] if isinstance(one, str)}
    ignored = {find_column(names, name, rules.name, names) for name in spec.ignore_column}
    skipped = (ignored - needed - {*_keys(names, rules)}) | {*plan.derived}
    return [name for name in names if name not in skipped]


def _typing_tasks(
    table: Table, rules: TableRules, plan: Derivation, stored: dict[str, InputType]
) -> dict[str, Callable[[], InputType]]:
    """By column. Ids stay text, unless an expression makes a new id in their place."""
    spec, names, tasks = rules.spec, table.names, dict[str, Callable[[], InputType]]()
    keys = {*_keys(names, rules)} - {*plan.derived}
    chosen = {find_column(names, name, rules.name, names): to for name, to in spec.column.items()}
    for name in sorted({name for one in plan.formulas for name in one.typed_inputs()} - keys):
        kind = None if name in plan.derived else chosen.get(name)
        tasks[name] = partial(input_type, table, name, spec, kind, stored)
    return tasks


def input_type(
    table: Table,
    name: str,
    spec: GraphSpec,
    chosen: ColumnType | None,
    stored: dict[str, InputType],
) -> InputType:
    """`chosen` is the user's type for the column, and `stored` has those that a model knows."""
    earlier = stored.get(find_name([*stored], name) or "")
    with table.blaming(name):
        return find_type(read_column(table, name, spec), chosen or table.own_type(name), earlier)


def _derive_run(
    plan: Derivation, rules: TableRules, purpose: Purpose, run: Table, writer: PieceWriter
) -> ParsedFile:
    copied, inputs = _copied(run, rules, plan), [*plan.inputs, *({plan.time_column} & {*run.names})]
    read, left_out = [*dict.fromkeys([*copied, *map(str, inputs)])] or run.names[:1], 0
    step, null = _FIRST_ROWS, rules.spec.null
    for start, batch in run.batches(read):
        count = len(batch[read[0]])
        given = {str(name): marked_null(batch[str(name)], null) for name in inputs}
        with run.blaming(read[0], start):
            rows = plan.kept_rows(given, count)
            if purpose == "left out":
                rows = np.setdiff1d(np.arange(count), rows)
            left_out += count - len(rows)
            while len(rows):
                some, rows = rows[:step], rows[step:]
                made = plan.columns(given, some)
                columns = {name: take_rows(batch[name], some) for name in copied} | made
                writer.add(columns, run.spans[0].piece.row_numbers(start - run.first + some))
                # An expression may make far more than it reads, which only its results show.
                size = sum(values.nbytes for values in made.values())
                step = min(max(len(some) * BATCH_BYTES // (size + 1), 1), 8 * step, BATCH_ROWS)
    names = [*copied, *plan.derived]
    return ParsedFile(names, [*writer.finish()], skipped=Counter(where=left_out))
