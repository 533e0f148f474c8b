"""The roles of an edge's ends, weight and time, and of joined node tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.description import Role
from hopline.workers.ingest.roles import (
    InputTable,
    TableRules,
    check_option,
    find_column,
    find_roles,
)
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.names import find_ends, find_name, fold, list_names
from hopline.workers.tables.table import Table

_EDGE_TYPES = {("weight", "number"), ("time", "date")}


@dataclass(frozen=True)
class EdgeTable:
    table: Table
    source: str
    target: str
    weight: str | None
    time: str | None = None
    split: str | None = None
    """Only edges that are to be ranked have one."""

    @property
    def columns(self) -> list[str]:
        """Those that are read."""
        return [self.source, self.target, *filter(None, [self.weight, self.split, self.time])]

    def role(self, name: str) -> Role:
        roles: dict[str | None, Role] = {self.split: "split", self.time: "time"}
        roles |= {self.weight: "weight", self.source: "source", self.target: "target"}
        return roles.get(name, "ignored")


def node_rules(spec: GraphSpec, encoders: Encoders | None) -> TableRules:
    """`encoders` are those of the model that the nodes are read for, if any."""
    known = [one.column for one in encoders.columns if one.type != "random"] if encoders else None
    left_out = encoders.left_out if encoders else {}
    return TableRules("nodes", spec, known, joined=len(spec.nodes) > 1, left_out=left_out)


def node_roles(tables: list[Table], rules: TableRules) -> list[InputTable]:
    every = [name for table in tables for name in table.names]
    for name, sql in rules.spec.expressions("nodes")[0].items():
        if every and not find_name(every, name):
            raise InputError(
                f"derive.{name} = {quote(sql)}: no table of nodes has its columns. They have: "
                f"{list_names(every)}."
            )
    nodes = find_roles(tables, rules)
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
    rules = TableRules("edges", spec)
    names = rules.used(table.names, [*node_columns, *table.names])
    weight = find_name(names, spec.weight_column)
    if not table.names:
        return EdgeTable(table, spec.source_column, spec.target_column, None)
    time = find_name(names, spec.time_column) if spec.time_column else None
    if spec.time_column and not time:
        raise rules.lacking([table], "time_column", spec.time_column)
    names = [name for name in names if name != time]
    if not weight and not spec.is_default("weight_column"):
        raise rules.lacking([table], "weight_column", spec.weight_column)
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
    raise rules.lacking([table], option, getattr(spec, option))


def check_named_columns(nodes: list[InputTable], edges: EdgeTable, spec: GraphSpec) -> None:
    """Those that `--ignore-column`, `--keep-column` and `--column` name."""
    of_nodes = [name for node in nodes for name in node.table.names]
    check_option(spec, "ignore_column", {"nodes": of_nodes, "edges": edges.table.names})
    check_option(spec, "keep_column", {"nodes": of_nodes})
    features = [name for node in nodes for name in node.features]
    every = of_nodes + edges.table.names
    for name, kind in spec.column.items():
        if find_column(features, name, "nodes", of_nodes):
            continue
        if not name.startswith("edges."):
            raise InputError(
                f"--column names {quote(name)}, which is not a feature column. "
                f"Those are: {list_names(features) or 'none'}."
            )
        own = find_column(edges.table.names, name, "edges", every)
        if not (own and (edges.role(own), kind) in _EDGE_TYPES):
            raise InputError(
                f"--column names {quote(name)}, but an edge's columns are no features: its "
                "weight is a number and its time a date. "
                f"The edges have: {list_names(edges.table.names)}."
            )


def ignored_twice(tables: list[Table], edges: Table, spec: GraphSpec) -> Iterator[str]:
    """A warning for each bare name that drops a column of the nodes and one of the edges."""
    for name in spec.ignore_column:
        if find_name(edges.names, name) and any(find_name(one.names, name) for one in tables):
            yield (
                f"--ignore-column {quote(name)} leaves out a column of the nodes and one of the "
                f"edges. To keep one, name the other as nodes.{name} or edges.{name}."
            )
