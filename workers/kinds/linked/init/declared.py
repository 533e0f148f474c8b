"""The tables of a database, and the ids and links that its declared keys give."""

from dataclasses import dataclass, field
from typing import Self

from hopline.errors import InputError
from hopline.specs.tables import MAX_TABLES
from hopline.workers.kinds.linked.init.samples import SampledTable
from hopline.workers.tables.databases.addresses import find_database
from hopline.workers.tables.databases.catalog import DeclaredTable, ForeignKey, list_tables
from hopline.workers.tables.formats.names import find_name, list_names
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
            table, key = tables[name], self.tables[name].primary_key
            if len(key) == 1 and (column := find_name([*table.columns], key[0])):
                table.take_id(column)

    def take_links(self, tables: dict[str, SampledTable]) -> None:
        """A key that no link can follow is left out, so that it is taken for no other link."""
        for name in self.tables.keys() & tables.keys():
            table = tables[name]
            for key in self.tables[name].foreign_keys:
                columns = [find_name([*table.columns], one) or one for one in key.columns]
                if _leads_to_id(key, tables):
                    table.declared_links[columns[0]] = key.table
                    continue
                doubt = f"{list_names(columns)} can't link to {key.table!r}, as its id is another."
                table.doubts.append(("links", doubt))
                if len(columns) == 1 and columns[0] != table.id:
                    table.ignored.append(columns[0])


def _leads_to_id(key: ForeignKey, tables: dict[str, SampledTable]) -> bool:
    if len(key.references) != 1 or not (target := tables.get(key.table)) or not target.id:
        return False
    return bool(find_name([target.id], key.references[0]))
