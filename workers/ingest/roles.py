"""Which column is what: the id, the label, the split, the ends, the weight, and the features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hopline.errors import InputError
from hopline.specs.graph import ColumnType, GraphSpec
from hopline.workers.ingest.masks import find_masks, with_split
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.formats.names import find_ends, find_name, fold, is_unnamed, list_names
from hopline.workers.tables.table import Table

_EDGE_TYPES = {("weight", "number"), ("time", "date")}


@dataclass(frozen=True)
class NodeTable:
    table: Table
    id: str
    label: str | None
    split: str | None
    features: dict[str, ColumnType | None]
    """Each with the type that the user gave it."""
    group: str | None = None
    part: str | None = None
    extra: tuple[str, ...] = ()
    """Would be features, but that the encoders which were given don't know them."""
    masks: tuple[str, ...] = ()
    """Columns such as `train_mask`, from which the table computes `split` if it has none."""

    @property
    def keys(self) -> dict[str, str]:
        """The columns that say what a node is for, by their roles."""
        named = {"label": self.label, "split": self.split, "group": self.group, "part": self.part}
        return {role: name for role, name in named.items() if name}

    def role(self, name: str) -> str:
        roles = dict.fromkeys(self.masks, "mask") | {self.id: "id"}
        roles = {name: role for role, name in self.keys.items()} | roles
        return roles.get(name, "feature" if name in self.features else "ignored")


@dataclass(frozen=True)
class EdgeTable:
    table: Table
    source: str
    target: str
    weight: str | None
    time: str | None = None

    @property
    def columns(self) -> list[str]:
        """Those that are read."""
        return [self.source, self.target, *filter(None, [self.weight, self.time])]

    def role(self, name: str) -> str:
        roles = {self.time: "time", self.weight: "weight"}
        roles |= {self.source: "source", self.target: "target"}
        return roles.get(name, "ignored")


def node_roles(
    tables: list[Table], spec: GraphSpec, known: list[str] | None = None
) -> list[NodeTable]:
    """`known` names the features, where they were chosen before. Labels may then be absent."""
    every = [name for table in tables for name in table.names]
    nodes = [_node_table(table, spec, every, known or []) for table in tables]
    optional = ["label_column", "split_column"] if known is None else []
    for option in (*optional, "group_column", "part_column"):
        if not spec.is_default(option) and not find_name(every, getattr(spec, option)):
            raise _absent("The nodes have", every, getattr(spec, option), option)
    features = [name for node in nodes for name in node.features]
    if known is not None:
        nodes = _only_known(nodes, known, features)
    for name in spec.column if known is None else ():
        own = name if find_name(every, name) else name.removeprefix("nodes.")
        if not find_name(features, own) and not name.startswith("edges."):
            raise InputError(
                f"--column names {quote(name)}, which is not a feature column. "
                f"Those are: {list_names(features) or 'none'}."
            )
    owners: dict[str, Table] = {}
    for node in nodes:
        for name in [*node.keys.values(), *node.features]:
            key = name if name in node.features else fold(name)
            if (owner := owners.setdefault(key, node.table)) is not node.table:
                raise InputError(
                    f"Both {owner.address} and {node.table.address} have a column {quote(name)}. "
                    "Node tables are joined by id, so rename one. If they are parts of one table, "
                    "give their folder or a glob."
                )
    return nodes


def edge_roles(table: Table, spec: GraphSpec, node_columns: Sequence[str] = ()) -> EdgeTable:
    names = _used(table.names, spec, "edges", [*node_columns, *table.names])
    weight = find_name(names, spec.weight_column)
    if not table.names:
        return EdgeTable(table, spec.source_column, spec.target_column, None)
    time = find_name(names, spec.time_column) if spec.time_column else None
    if spec.time_column and not time:
        raise _absent(f"{table.address} has", names, spec.time_column, "time_column")
    names = [name for name in names if name != time]
    if not weight and not spec.is_default("weight_column"):
        raise _absent(f"{table.address} has", table.names, spec.weight_column, "weight_column")
    source, target = find_ends(names, spec)
    others = [name for name in names if name not in (weight, source, target)]
    lacking = [
        option
        for option, found in (("source_column", source), ("target_column", target))
        if not found
    ]
    if all(map(spec.is_default, lacking)) and len(others) == len(lacking):
        source, target = source or others[0], target or others[-1]
    if source and target:
        if source == target:
            raise InputError(f"{quote(source)} can't be both source and target. Name two columns.")
        return EdgeTable(table, source, target, weight, time)
    if table.headerless and len(others) > 2 and all(map(spec.is_default, lacking)):
        raise InputError(
            f"{table.address} has no header, and its columns are {list_names(table.names)}. Name "
            "the ends with --source-column and --target-column, or say what the third is with "
            "--weight-column c2 or --ignore-column c2."
        )
    option = next((option for option in lacking if not spec.is_default(option)), lacking[0])
    raise _absent(f"{table.address} has", table.names, getattr(spec, option), option)


def check_ignored(tables: list[Table], spec: GraphSpec, edges: EdgeTable | None = None) -> None:
    """A misspelt name would leave in the very column that was meant to go."""
    of_nodes = [name for table in tables for name in table.names]
    of_edges = edges.table.names if edges else []
    every = of_nodes + of_edges
    for name in spec.ignore_column:
        if not (_named(of_nodes, name, "nodes", every) or _named(of_edges, name, "edges", every)):
            raise _absent("The tables have", every, name, "ignore_column")
    for name, kind in spec.column.items():
        if name.startswith("edges.") and not find_name(of_nodes, name):
            own = _named(of_edges, name, "edges", every)
            if not (edges and own and (edges.role(own), kind) in _EDGE_TYPES):
                raise InputError(
                    f"--column names {quote(name)}, but an edge's columns are no features: its "
                    "weight is a number and its time a date. "
                    f"The edges have: {list_names(of_edges)}."
                )


def ignored_twice(tables: list[Table], edges: Table, spec: GraphSpec) -> Iterator[str]:
    """A warning for each bare name that drops a column of the nodes and one of the edges."""
    for name in spec.ignore_column:
        if find_name(edges.names, name) and any(find_name(one.names, name) for one in tables):
            yield (
                f"--ignore-column {quote(name)} leaves out a column of the nodes and one of the "
                f"edges. To keep one, name the other as nodes.{name} or edges.{name}."
            )


def _named(names: list[str], wanted: str, table: str, every: list[str]) -> str | None:
    """`nodes.weight` is a column of the nodes, unless some table has one of that very name."""
    return find_name(
        names, wanted if find_name(every, wanted) else wanted.removeprefix(f"{table}.")
    )


def id_column(table: Table, spec: GraphSpec, every: Sequence[str] = ()) -> str:
    """`every` has the columns of all node tables. One without a header has its ids first."""
    found = find_name(table.names, spec.id_column)
    if (
        not found
        and table.headerless
        and (spec.is_default("id_column") or find_name(every, spec.id_column))
    ):
        found = table.names[0]
    if not found:
        raise _absent(f"{table.address} has", table.names, spec.id_column, "id_column")
    return found


def _node_table(table: Table, spec: GraphSpec, every: list[str], known: list[str]) -> NodeTable:
    if not table.rows:
        raise InputError(f"{table.address} has no rows. Give a table with a row for each node.")
    found = id_column(table, spec, every)
    names = _used(table.names, spec, "nodes", every)
    label, split = find_name(names, spec.label_column), find_name(names, spec.split_column)
    types = {_named(names, name, "nodes", every): kind for name, kind in spec.column.items()}
    group, part = (
        find_name(names, name) if name else None for name in (spec.group_column, spec.part_column)
    )
    taken = (found, label, split, group, part)
    if label and label in (group, part):
        raise InputError(f"{quote(label)} is the label, and can't name groups or parts as well.")
    features = {name: types.get(name) for name in names if name not in taken}
    masks = find_masks([name for name in features if name not in types])
    if any(find_name(known, name) for name in masks):  # a model of 0.1.0 has them as features
        masks = {}
    features = {
        name: kind or table.own_type(name) for name, kind in features.items() if name not in masks
    }
    if not masks or find_name(_used(every, spec, "nodes", every), spec.split_column):
        return NodeTable(table, found, label, split, features, group, part)
    table, split = with_split(table, masks)
    return NodeTable(table, found, label, split, features, group, part, masks=(*masks,))


def _only_known(nodes: list[NodeTable], known: list[str], features: list[str]) -> list[NodeTable]:
    present = set(features)
    found = {name: name if name in present else find_name(features, name) for name in known}
    if absent := [name for name, own in found.items() if not own]:
        raise InputError(
            f"The nodes lack feature columns that the model was trained on: {list_names(absent)}. "
            f"They have: {list_names(features) or 'none'}. Add those columns, even if empty."
        )
    kept = set(found.values())
    return [
        replace(
            node,
            features={name: None for name in node.features if name in kept},
            extra=tuple(name for name in node.features if name not in kept),
        )
        for node in nodes
    ]


def _used(names: list[str], spec: GraphSpec, table: str, every: list[str]) -> list[str]:
    ignored = {_named(names, name, table, every) for name in spec.ignore_column}
    named = {spec.source_column, spec.target_column, spec.label_column, *spec.column}
    return [
        name for name in names if name not in ignored and (name in named or not is_unnamed(name))
    ]


def _absent(subject: str, names: list[str], wanted: str, option: str) -> InputError:
    return InputError(
        f"{subject} no column {quote(wanted)}. The columns are: {list_names(names) or 'none'}. "
        f"Name one with --{option.replace('_', '-')}, or give --no-header if the first row is data."
    )
