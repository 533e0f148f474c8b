"""Finding which of a table's columns is what, for every kind of graph.

Ingest and updates open each table with `open_input`, and give it to `find_roles`. The roles are
stored with the graph, and the rows of a request are read by them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from hopline.errors import InputError
from hopline.specs.columns import ColumnType
from hopline.specs.graph import GraphSpec
from hopline.specs.tables import did_you_mean
from hopline.storage.graphs.description import Role
from hopline.workers.ingest.splits import find_masks, with_split
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_name, is_unnamed, list_names
from hopline.workers.tables.table import Table

_KEYS: tuple[Role, ...] = ("label", "split", "group", "part")


@dataclass(frozen=True)
class TableRules:
    """What a kind of graph asks of one of its tables."""

    name: str
    spec: GraphSpec
    """The graph's options, with the table's own in their place."""
    known: list[str] | None = None
    """The feature columns, where a model has chosen them. Labels may then be absent."""
    labelled: bool = True
    """Whether it may have labels, a split and groups."""
    needs_ids: bool = True
    may_be_empty: bool = False
    links: tuple[str, ...] = ()
    time: str | None = None
    has_section: bool = False
    """Whether its options are keys in a section of the config, and not flags."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """The columns that were found to leak, each with the reason."""
    joined: bool = False
    """Whether several tables hold its columns, and are joined by id."""

    def used(self, names: Sequence[str], every: Sequence[str]) -> list[str]:
        """Without those that are ignored, and the row numbers that pandas saves."""
        spec = self.spec
        ignored = {find_column(names, name, self.name, every) for name in spec.ignore_column}
        named = {spec.source_column, spec.target_column, spec.label_column, *spec.column}
        kept = (name for name in names if name not in ignored)
        return [name for name in kept if name in named or not is_unnamed(name)]

    def require(self, table: Table, option: str, wanted: str) -> str:
        """The table's own spelling of a column. An empty file lacks none."""
        if found := find_name(table.names, wanted) if table.names else wanted:
            return found
        raise self.lacking([table], option, wanted)

    def lacking(self, tables: list[Table], option: str, wanted: str) -> InputError:
        """The error for a column that `option` names, and that none of the tables has."""
        names = [name for table in tables for name in table.names]
        subject = f"{tables[0].address} has" if len(tables) == 1 else f"The {self.name} have"
        fault = f"{subject} no column {quote(wanted)}."
        if not self.has_section:
            return InputError(
                f"{fault} The columns are: {list_names(names) or 'none'}. Name one with "
                f"--{option.replace('_', '-')}, or give --no-header if the first row is data."
            )
        if option == "id_column" and self.spec.is_default(option):
            fault += " A table that is predicted or linked to needs ids."
        return InputError(f"Table {self.name!r}, {option}: {fault} {did_you_mean(wanted, names)}")


@dataclass(frozen=True)
class InputTable:
    """An open table with its roles. Columns are spelled as its files have them."""

    table: Table
    rules: TableRules
    id: str
    """Empty if it needs no ids, and has none."""
    keys: dict[Role, str]
    """The columns that say what a row is for: its label, split, group and part."""
    features: dict[str, ColumnType | None]
    """Each with the type that the user or its files gave it."""
    time: str | None = None
    links: dict[str, str] = field(default_factory=dict)
    """The column of each link, by the name that the config gives it."""
    masks: tuple[str, ...] = ()
    """Columns such as `train_mask`, from which the table computes its split."""
    extra: tuple[str, ...] = ()
    """Would be features, but that the model was trained without them."""

    @property
    def name(self) -> str:
        return self.rules.name

    @property
    def spec(self) -> GraphSpec:
        return self.rules.spec

    def keeps(self, column: str) -> bool:
        """Whether --keep-column names it."""
        names = self.table.names
        return any(
            find_column(names, one, self.name, names) == column for one in self.spec.keep_column
        )

    def without(self, left_out: Mapping[str, str]) -> "InputTable":
        features = {name: kind for name, kind in self.features.items() if name not in left_out}
        return replace(self, features=features, rules=replace(self.rules, left_out=left_out))

    def why_left_out(self, column: str) -> str | None:
        left_out = self.rules.left_out
        return left_out.get(find_name([*left_out], column) or column)

    def role(self, column: str) -> Role:
        if column in self.links.values():
            return "link"
        if column in self.masks:
            return "mask"
        roles: dict[str | None, Role] = {name: role for role, name in self.keys.items()}
        roles |= {self.id: "id", self.time: "time"}
        return roles.get(column, "feature" if column in self.features else "ignored")


InputTables = dict[str, InputTable]
"""By their names."""


def find_roles(tables: list[Table], rules: TableRules) -> list[InputTable]:
    """Several tables are joined by id, so a column may be in any one of them."""
    spec, every = rules.spec, [name for table in tables for name in table.names]
    found = [_with_roles(table, rules, every) for table in tables]
    for role in _KEYS if rules.labelled and (every or not tables) else ():
        option = f"{role}_column"
        optional = spec.is_default(option) or (rules.known is not None and role in _KEYS[:2])
        if not optional and not find_name(every, getattr(spec, option)):
            raise rules.lacking(tables, option, getattr(spec, option))
    return found if rules.known is None else _only_known(found, rules.name, rules.known)


def id_column(table: Table, rules: TableRules, every: Sequence[str] = ()) -> str:
    """`every` has the columns of all the joined tables. One without a header has its ids first."""
    wanted = rules.spec.id_column
    usual = rules.spec.is_default("id_column") or find_name(every, wanted)
    if table.headerless and usual and not find_name(table.names, wanted):
        return table.names[0]
    return rules.require(table, "id_column", wanted)


def find_column(names: Sequence[str], wanted: str, table: str, every: Sequence[str]) -> str | None:
    """`nodes.weight` is a column of the nodes, unless `every` has one of that very name."""
    bare = wanted if find_name(every, wanted) else wanted.removeprefix(f"{table}.")
    return find_name(names, bare)


def check_option(spec: GraphSpec, option: str, columns: dict[str, list[str]]) -> None:
    """A misspelt name would leave in the very column that was meant to go."""
    every = [name for names in columns.values() for name in names]
    for wanted in getattr(spec, option):
        if not any(find_column(names, wanted, table, every) for table, names in columns.items()):
            raise InputError(
                f"The tables have no column {quote(wanted)}, which --{option.replace('_', '-')} "
                f"names. {did_you_mean(wanted, every)}"
            )


def _with_roles(table: Table, rules: TableRules, every: list[str]) -> InputTable:
    if not table.rows and not rules.may_be_empty:
        raise InputError(f"{table.address} has no rows. Give a table with a row for each node.")
    spec, used = rules.spec, rules.used(table.names, every)
    links = {name: rules.require(table, "links", name) for name in rules.links}
    time = rules.require(table, "time_column", rules.time) if rules.time else None
    if rules.needs_ids:
        id = id_column(table, rules, every)
    else:
        id = find_name([name for name in used if name not in links.values()], spec.id_column) or ""
    keys = _find_keys(table, rules, used) if rules.labelled else {}
    taken = {id, time, *links.values(), *keys.values()}
    types = {find_column(used, name, rules.name, every): kind for name, kind in spec.column.items()}
    others = [name for name in used if name not in taken]
    masks = find_masks([name for name in others if rules.labelled and name not in types])
    if any(find_name(rules.known or [], name) for name in masks):  # the model has them as features
        masks = {}
    features = {
        name: types.get(name) or table.own_type(name) for name in others if name not in masks
    }
    if not masks or "split" in keys or find_name(rules.used(every, every), spec.split_column):
        return InputTable(table, rules, id, keys, features, time, links)
    table, keys["split"] = with_split(table, masks)
    return InputTable(table, rules, id, keys, features, time, links, (*masks,))


def _find_keys(table: Table, rules: TableRules, used: list[str]) -> dict[Role, str]:
    keys: dict[Role, str] = {}
    for role in _KEYS:
        option = f"{role}_column"
        # A label that training names is kept, even where other tables' copies of it are ignored.
        named = rules.known is None and not rules.spec.is_default(option)
        wanted = getattr(rules.spec, option)
        if wanted and (found := find_name(table.names if named else used, wanted)):
            keys[role] = found
    if (label := keys.get("label")) and label in (keys.get("group"), keys.get("part")):
        raise InputError(f"{quote(label)} is the label, and can't name groups or parts as well.")
    return keys


def _only_known(tables: list[InputTable], name: str, known: list[str]) -> list[InputTable]:
    features = [column for table in tables for column in table.features]
    present = set(features)
    found = [column if column in present else find_name(features, column) for column in known]
    absent = [column for column, own in zip(known, found, strict=True) if not own]
    if absent and (not tables or any(one.table.rows for one in tables)):
        raise InputError(
            f"The table {name!r} lacks columns that the model was trained on: "
            f"{list_names(absent)}. It has: {list_names(features) or 'none'}. "
            "Add those columns, even if empty."
        )
    kept = set(found)
    return [
        replace(
            table,
            features={column: None for column in table.features if column in kept},
            extra=tuple(
                column
                for column in table.features
                if column not in kept and not table.why_left_out(column)
            ),
        )
        for table in tables
    ]
