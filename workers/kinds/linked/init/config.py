"""From a set of tables to a config: labels, then ids, links and times, and then what is left."""

from collections.abc import Callable
from tempfile import TemporaryDirectory
from typing import Any

from hopline.errors import InputError
from hopline.specs.guessing import InitSpec
from hopline.specs.tables import TableSpec, did_you_mean
from hopline.storage.backends.folder import Folder
from hopline.workers.kinds.linked.init.choices import open_choices
from hopline.workers.kinds.linked.init.columns import find_label, guess_label, leave_out_useless
from hopline.workers.kinds.linked.init.declared import Declared
from hopline.workers.kinds.linked.init.files import tables_in, tables_of
from hopline.workers.kinds.linked.init.ids import guess_ids
from hopline.workers.kinds.linked.init.links import guess_links
from hopline.workers.kinds.linked.init.samples import SampledTable, sample_table
from hopline.workers.kinds.linked.init.timing import guess_times
from hopline.workers.kinds.linked.init.toml import as_toml
from hopline.workers.tables.databases.addresses import without_password
from hopline.workers.tables.formats.names import find_name

Doubt = dict[str, Any]
Respell = Callable[[str], str]


def guess_config(
    spec: InitSpec, locate: Respell = str, show: Respell = str, reword: Respell = str
) -> dict[str, Any]:
    """`locate` gives the address at which a path is read, and `show` how the config writes it.

    `reword` is given the reason why a table is left out.
    """
    paths, declared = _find_tables(spec, locate)
    if spec.predict and not find_name([*paths], spec.predict):
        hint = did_you_mean(spec.predict, paths)
        raise InputError(f"--predict names {spec.predict[:80]!r}, which is no table. {hint}")
    named = find_name([*paths], spec.predict) if spec.predict else None
    reading = {} if spec.encoding == "utf-8" else {"encoding": spec.encoding}
    doubts = [
        _doubt(None, "tables", f"{name!r} is left out. {reason}")
        for name, reason in declared.left_out.items()
    ]
    with TemporaryDirectory(prefix="hopline-") as folder:
        files, tables = Folder(folder), {}
        for at, (name, path) in enumerate(paths.items()):
            try:
                tables[name] = sample_table(files, str(at), name, locate(path), reading)
            except InputError as error:
                if name == named or not spec.folder:
                    raise
                doubts.append(_doubt(None, "tables", f"{name!r} is left out. {reword(str(error))}"))
        predict = named or _guess_predicted(tables, spec.label_column, doubts)
        task = _guess_roles(tables, declared, predict, spec.label_column)
    ordered = sorted(tables.values(), key=lambda table: table.name != predict)
    shown = {name: show(without_password(path)) for name, path in paths.items()}
    sections = {table.name: _section(table, shown[table.name]) for table in ordered}
    doubts += [_doubt(table.name, *doubt) for table in ordered for doubt in table.doubts]
    doubts += [_doubt(*choice) for choice in open_choices(sections, tables[predict])]
    config = {
        "graph": {"predict": predict, "tables": sections},
        "model": {"type": "auto"} | ({"task": task} if task else {}),
    }
    listed = [
        {
            "name": table.name,
            "path": sections[table.name]["path"],
            "rows": table.table.rows if table.is_whole else None,
            "columns": [*table.columns],
        }
        for table in ordered
    ]
    return {"config": config, "toml": as_toml(config, doubts), "doubts": doubts, "tables": listed}


def _find_tables(spec: InitSpec, locate: Respell) -> tuple[dict[str, str], Declared]:
    """Each table's path. A database stands for its tables, as a folder does."""
    first, *others = [spec.folder] if spec.folder else spec.uploads
    if not others and (declared := Declared.find(first, locate(first), spec.predict)):
        return declared.paths, declared
    return tables_in(first, locate(first)) if spec.folder else tables_of(spec.uploads), Declared()


def _guess_predicted(
    tables: dict[str, SampledTable], label: str | None, doubts: list[Doubt]
) -> str:
    if not tables:
        raise InputError(f"No table can be read. {doubts[-1]['message']}")

    def likelihood(table: SampledTable) -> tuple[bool, bool]:
        return bool(find_name([*table.columns], label or "label")), bool(find_label(table))

    best = max(tables.values(), key=likelihood)
    why = "It has a column like a label." if any(likelihood(best)) else "No table has a label."
    doubts.append(_doubt(None, "predict", f"Is this the table to predict? {why}"))
    return best.name


def _guess_roles(
    tables: dict[str, SampledTable], declared: Declared, predict: str, label: str | None
) -> str | None:
    """Fills in each table's options, and gives the task."""
    task = guess_label(tables[predict], label)
    declared.take_ids(tables)
    guess_ids(tables, predict)
    declared.take_links(tables)
    guess_links(tables)
    guess_times(tables, predict)
    for table in tables.values():
        leave_out_useless(table)
    if not tables[predict].id:
        doubt = "No column has a different value in each row. Add one, and name it as id_column."
        tables[predict].doubts.append(("id_column", doubt))
    linked = {target for table in tables.values() for target in table.links.values()}
    for name, table in tables.items():
        if not table.links and name not in linked and len(tables) > 1:
            table.doubts.append(("links", "No link to or from this table was found."))
    return task


def _section(table: SampledTable, path: str) -> dict[str, Any]:
    options = table.options | {"path": path}
    if options.get("label_column") == "label":
        del options["label_column"]
    first = ["path", "id_column", "label_column", "time_column", "time_link", "links"]
    return {key: options[key] for key in [*first, *TableSpec.model_fields] if options.get(key)}


def _doubt(table: str | None, option: str, message: str) -> Doubt:
    return {"table": table, "option": option, "message": message}
