"""From a set of tables to a config: labels, then ids, links and times, and then what is left."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from hopline.errors import InputError
from hopline.specs.guessing import InitSpec
from hopline.specs.tables import TableSpec, did_you_mean
from hopline.storage.backends.folder import Folder
from hopline.workers.kinds.linked.init.choices import open_choices
from hopline.workers.kinds.linked.init.columns import (
    find_label,
    guess_label,
    leave_out_label,
    leave_out_useless,
)
from hopline.workers.kinds.linked.init.declared import Declared
from hopline.workers.kinds.linked.init.files import last_two_dated, tables_in, tables_of
from hopline.workers.kinds.linked.init.ids import guess_ids
from hopline.workers.kinds.linked.init.keys import (
    derive_missing_id,
    flat_columns,
    guess_joined_keys,
    row_texts,
    share_among,
)
from hopline.workers.kinds.linked.init.links import guess_links
from hopline.workers.kinds.linked.init.questions import (
    check_question,
    find_entity,
    list_events,
    suggest_questions,
)
from hopline.workers.kinds.linked.init.samples import SampledTable, sample_table
from hopline.workers.kinds.linked.init.timing import guess_times
from hopline.workers.kinds.linked.init.toml import as_toml
from hopline.workers.tables.databases.addresses import without_password
from hopline.workers.tables.formats.names import find_name

Doubt = dict[str, Any]
Respell = Callable[[str], str]

_BY_IMPORTANCE = [
    "predict", "label_column", "as_of", "label_horizon", "static", "time_format", "date_order",
    "time_column", "time_link", "path", "id_column", "tables", "null",
]  # fmt: skip
"""A wrong guess of these stops the run, lets the future in, or loses a table."""


def guess_config(
    spec: InitSpec, locate: Respell = str, show: Respell = str, reword: Respell = str
) -> dict[str, Any]:
    """`locate` gives the address at which a path is read, and `show` how the config writes it.

    `reword` is given the reason why a table is left out.
    """
    paths, declared, unread = _find_tables(spec, locate)
    named = find_name([*paths], spec.predict) if spec.predict else None
    reading = spec.reading_options()
    doubts = [
        _doubt(None, "tables", f"{name!r} is left out. {reason}")
        for name, reason in declared.left_out.items()
    ]
    if unread:
        names = ", ".join(map(repr, unread))
        advice = "Unpack or rename one that holds a table."
        doubts.append(_doubt(None, "tables", f"These files aren't read: {names}. {advice}"))
    with TemporaryDirectory(prefix="hopline-") as folder:
        files, tables = Folder(folder), {}
        for at, (name, path) in enumerate(paths.items()):
            try:
                newest = _newest_export(files, str(at), name, path, locate(path), reading)
                paths[name], tables[name] = newest or (
                    path,
                    sample_table(files, str(at), name, locate(path), reading),
                )
            except InputError as error:
                if name == named or not spec.folder:
                    raise
                doubts.append(_doubt(None, "tables", f"{name!r} is left out. {reword(str(error))}"))
        if not tables:
            raise InputError(f"No table can be read. {doubts[-1]['message']}")
        predict, asks, task = _guess_roles(tables, declared, named, spec, doubts)
        questions = suggest_questions(tables, predict) if asks and not spec.target else []
        events = list_events(tables) if spec.ask else []
    ordered = sorted(tables.values(), key=lambda table: table.name != predict)
    shown = {name: show(without_password(path)) for name, path in paths.items()}
    sections = {table.name: _section(table, shown[table.name]) for table in ordered}
    doubts += [_doubt(table.name, *doubt) for table in ordered for doubt in table.doubts]
    doubts += [
        _doubt(*choice)
        for choice in open_choices(sections, predict, None if asks else tables[predict])
    ]
    doubts.sort(key=lambda doubt: _importance(doubt["option"]))
    config = {
        "graph": {"predict": predict, "tables": sections},
        "model": {"type": "auto"} | ({"task": task} if task else {}),
    } | ({"question": spec.question.model_dump(exclude_none=True)} if spec.target else {})
    listed = [
        {
            "name": table.name,
            "path": sections[table.name]["path"],
            "rows": table.table.rows if table.is_whole else None,
            "columns": [*table.columns],
        }
        for table in ordered
    ]
    found = {"config": config, "toml": as_toml(config, doubts, questions), "doubts": doubts}
    return found | {"tables": listed, "questions": questions, "events": events}


def _find_tables(spec: InitSpec, locate: Respell) -> tuple[dict[str, str], Declared, list[str]]:
    """Each table's path, and last the files that are none. A database stands for its tables."""
    if isinstance(spec.uploads, dict) and not spec.folder:
        return dict(spec.uploads), Declared(), []
    first, *others = [spec.folder] if spec.folder else spec.uploads
    if not others and (declared := Declared.find(first, locate(first), spec.predict)):
        return declared.paths, declared, []
    paths, unread = (
        tables_in(first, locate(first)) if spec.folder else (tables_of(spec.uploads), [])
    )
    return paths, Declared(), unread


def _newest_export(
    files: Folder, prefix: str, name: str, path: str, address: str, reading: dict[str, Any]
) -> tuple[str, SampledTable] | None:
    """The newest of some dated files, if it repeats the rows of the one before it."""
    if not (dated := last_two_dated(path, address)):
        return None
    older, newest = (
        sample_table(files, f"{prefix}-{at}", name, own, reading)
        for at, (_, own) in enumerate(dated)
    )
    if not (shared := [name for name in flat_columns(older) if name in newest.columns]):
        return None
    rows = row_texts([older.columns[one].values for one in shared])
    if len(rows.unique()) < 0.9 * len(rows) or share_among(rows, newest, shared) < 0.5:
        return None
    doubt = "Its dated files repeat each other's rows, as full exports do. Only the newest is read."
    newest.doubts.append(("path", doubt))
    return dated[-1][0], newest


def _guess_predicted(tables: dict[str, SampledTable], label: str | None) -> tuple[str, bool]:
    """Also gives whether it has a column like a label."""

    def likelihood(table: SampledTable) -> tuple[bool, bool]:
        return bool(find_name([*table.columns], label or "label")), bool(find_label(table))

    best = max(tables.values(), key=likelihood)
    return best.name, any(likelihood(best))


def _guess_roles(
    tables: dict[str, SampledTable],
    declared: Declared,
    named: str | None,
    spec: InitSpec,
    doubts: list[Doubt],
) -> tuple[str, bool, str | None]:
    """Fills in each table's options. Gives the predicted table, whether its rows are the entities
    of a question, and the task."""
    candidates = {named: tables[named]} if named else tables
    predict, has_label = _guess_predicted(candidates, spec.label_column)
    has_label = bool(spec.label_column) or (has_label and not (spec.target or spec.ask))
    task = guess_label(tables[predict], spec.label_column) if has_label else None
    declared.take_ids(tables)
    guess_ids(tables, predict if has_label or named else "")
    declared.take_links(tables)
    guess_joined_keys(tables)
    guess_links(tables)
    entity = None if has_label else find_entity(tables, spec.predict, spec.target)
    if spec.predict and not (named or entity):
        hint = did_you_mean(spec.predict, tables)
        raise InputError(f"--predict names {spec.predict[:80]!r}, which is no table. {hint}")
    if not (has_label or entity):
        guess_label(tables[predict], None)
    if not spec.predict:
        why = "It has a column like a label." if has_label else "No table has a label."
        why = "Rows with times link to it." if entity else why
        doubts.append(_doubt(None, "predict", f"Is this the table to predict? {why}"))
    guess_times(tables, predict := entity or predict, spec.time_format, bool(entity))
    if predict in tables and not tables[predict].id:
        derive_missing_id(tables[predict])
    if entity and spec.target:
        check_question(tables, entity, spec.question)
    for table in tables.values():
        if entity:
            leave_out_label(table)
        leave_out_useless(table)
    linked = {target for table in tables.values() for target in table.links.values()}
    for name, table in tables.items():
        if not table.links and name not in linked and len(tables) > 1:
            table.doubts.append(("links", "No link to or from this table was found."))
    return predict, bool(entity), task


def _section(table: SampledTable, path: str) -> dict[str, Any]:
    options = table.options | {"path": path}
    if options.get("label_column") == "label":
        del options["label_column"]
    first = ["path", "derive", "id_column", "label_column", "time_column", "time_link", "links"]
    return {key: options[key] for key in [*first, *TableSpec.model_fields] if options.get(key)}


def _importance(option: str) -> int:
    return [*_BY_IMPORTANCE, option].index(option)


def _doubt(table: str | None, option: str, message: str) -> Doubt:
    return {"table": table, "option": option, "message": message}
