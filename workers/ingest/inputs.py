"""The files that a spec names: their fingerprint, and copies that every worker can read."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Self, TypeVar

import xxhash

from hopline._output_files import path_mark
from hopline._version import __version__
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.inputs import with_addresses
from hopline.workers.runtime.context import Context
from hopline.workers.tables.databases.addresses import without_password
from hopline.workers.tables.databases.snapshot import copy_tables
from hopline.workers.tables.sources import Source

T = TypeVar("T")

_READING_RULES = 3
"""Raised when the same files come to be read in another way, so that no old reading is reused."""


@dataclass(frozen=True)
class Inputs:
    spec: GraphSpec
    sources: list[list[Source]]
    """The files of each table, in the order that the kind of graph gave them."""
    roles: Sequence[str] = ()
    """For each table, the option under which `update` would take its files, if it takes any."""

    def snapshot(self, context: Context, scratch: str) -> Self:
        """The same, with a copy in `scratch` of each table of a database, and with no password."""
        copies_of = copy_tables(context, scratch, chain.from_iterable(self.sources))
        spec = with_addresses(self.spec, without_password)
        return replace(self, spec=spec, sources=[*map(copies_of, self.sources)])

    def digests(self, context: Context) -> list[str]:
        """Of each file, table after table."""
        every = [source for sources in self.sources for source in sources]
        if context.cluster.local:
            return context.run("Checking inputs", [source.digest for source in every])
        return _where_seen(context, "Checking inputs", [(one, one.digest) for one in every])

    def marks(self, digests: list[str], only: str | None = None) -> list[str]:
        """Of all the files, or of those in the role `only`."""
        tables = zip(self.roles, self.sources, strict=False)
        files = ((role, source) for role, sources in tables for source in sources)
        pairs = zip(files, digests, strict=False)
        return [mark(role, one, digest) for (role, one), digest in pairs if only in (None, role)]

    def read_until(self, digests: list[str]) -> dict[str, int]:
        cutoff = self.spec.cutoff
        return {} if cutoff is None else dict.fromkeys(self.marks(digests, "edges"), cutoff)

    def paths(self) -> list[str]:
        return [path_mark(source.address) for source in chain.from_iterable(self.sources)]

    def fingerprint(self, digests: list[str], learnt: str | None = None) -> str:
        """Equal for equal content and options, wherever the files lie."""
        options = self.spec.without_addresses()
        names = [[source.name for source in sources] for sources in self.sources]
        described = json.dumps(
            [__version__, _READING_RULES, options, names, digests, learnt], sort_keys=True
        )
        return xxhash.xxh3_128_hexdigest(described.encode())

    def within_reach(self, context: Context, scratch: str) -> Self:
        """The same files, where every worker can read them."""
        if context.cluster.local:
            return self
        files = context.store.files
        work = [
            (source, partial(source.stage, files, f"{scratch}/staged/{table}-{at}"))
            for table, sources in enumerate(self.sources)
            for at, source in enumerate(sources)
        ]
        staged = iter(_where_seen(context, "Copying inputs", work))
        return replace(self, sources=[[*islice(staged, len(own))] for own in self.sources])


def mark(role: str, source: Source, digest: str) -> str:
    """Equal for equal content in the same role, wherever the file lies and whatever its name."""
    # A folder such as `country=NO` holds a column, so it is part of the content.
    columns = [folder for folder in source.name.split("/")[:-1] if "=" in folder]
    return xxhash.xxh3_64_hexdigest(json.dumps([role, columns, digest]).encode())


def _where_seen(
    context: Context, stage: str, work: Sequence[tuple[Source, Callable[[], T]]]
) -> list[T]:
    """Each file's work is done by a worker if that sees the very same file, and else here."""
    results = context.run(stage, [partial(_if_seen, *each) for each in work])
    return [
        task() if result is None else result
        for (_, task), result in zip(work, results, strict=True)
    ]


def _if_seen(source: Source, task: Callable[[], T]) -> T | None:
    # Opening a source fails unless the file's size and times are those that the job found.
    with suppress(InputError, OSError):
        return task() if source.stamp else None
    return None
