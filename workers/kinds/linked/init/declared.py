"""The tables of a database, and the ids and links that its declared keys give."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from hopline.errors import InputError
from hopline.specs.tables import MAX_TABLES
from hopline.workers.kinds.linked.init.keys import take_joined_id, take_joined_link
from hopline.workers.kinds.linked.init.samples import SampledTable
from hopline.workers.tables.databases.addresses import find_database
from hopline.workers.tables.databases.catalog import DeclaredTable, ForeignKey, list_tables
from hopline.workers.tables.formats.names import find_name, fold, list_names
from hopline.workers.tables.sources import readable


@dataclass(frozen=True)
class Declared:
    tables: dict[str, DeclaredTable] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Each name, with the reason."""

    @classmethod
    def find(cls, given: str, address: str, predict: str | None) -> Self | None:
        """None if `given`, whose full address is `address`, is no database."""
        if not (location := find_database(address, readable.get())):
            return None
        start = given.removesuffix(f"#{location.table}").removesuffix("#")
        listed, found = list_tables(location), cls()
        for table in listed:
            is_named = len(listed) == 1 or find_name([table.name], predict or "")
            if table.is_hoplines and not is_named:
                found.left_out[table.name] = "Hopline wrote it."
            elif table.is_view and not is_named:
                found.left_out[table.name] = "It is a view, which may repeat a table's rows."
            else:
                found.tables[table.name] = table
                found.paths[table.name] = f"{start}#{table.fragment}"
        if not found.tables:
            raise InputError(f"{location} holds no table. Name a view with --predict.")
        if len(found.tables) > MAX_TABLES:
            raise InputError(
                f"{len(found.tables):,} tables are past the limit of {MAX_TABLES}. Name one schema "
                "after a #, or write the config by hand."
            )
        return found

    def take_ids(self, tables: dict[str, SampledTable]) -> None:
        for name in self.tables.keys() & tables.keys():
            table, key = tables[name], _own(tables[name], self.tables[name].primary_key)
            if len(key) > 1:
                take_joined_id(table, key)
            elif key:
                table.take_id(key[0])

    def take_links(self, tables: dict[str, SampledTable]) -> None:
        """A key that no link can follow is left out, so that it is taken for no other link."""
        for name in sorted(self.tables.keys() & tables.keys()):
            table = tables[name]
            for key in self.tables[name].foreign_keys:
                columns = _own(table, self._leading_to_id(key, tables))
                if len(columns) > 1:
                    take_joined_link(table, columns, key.table)
                elif columns:
                    table.declared_links[columns[0]] = key.table
                else:
                    doubt = f"{list_names(key.columns)} can't link to {key.table!r}"
                    table.doubts.append(("links", f"{doubt}, as its id is another."))
                    if len(own := _own(table, key.columns)) == 1 and own != [table.id]:
                        table.ignored.extend(own)

    def _leading_to_id(self, key: ForeignKey, tables: dict[str, SampledTable]) -> list[str]:
        """Its columns, in the order of the target's id. None of them, if it refers to others."""
        if not (target := tables.get(key.table)) or not target.id:
            return []
        parts = [*map(fold, self.tables[key.table].primary_key or [target.id])]
        columns = dict(zip(map(fold, key.references), key.columns, strict=False))
        return [columns[part] for part in parts] if columns.keys() == {*parts} else []


def _own(table: SampledTable, names: Sequence[str]) -> list[str]:
    """As the table spells them, or none if it lacks one."""
    found = [find_name([*table.columns], name) or "" for name in names]
    return found if all(found) else []
