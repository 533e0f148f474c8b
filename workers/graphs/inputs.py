"""The files that a spec names: their fingerprint, and the tables that they hold."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import xxhash

import hopline
from hopline.specs.graph import GraphSpec
from hopline.storage.ids import IdIndex
from hopline.workers.graphs.datasets.convert import find_dataset, open_dataset
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_texts
from hopline.workers.tables.encoders.fitted import Encoders
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.sources import Source, find_sources
from hopline.workers.tables.table import Table, open_table


@dataclass(frozen=True)
class Inputs:
    spec: GraphSpec
    sources: list[list[Source]]
    """The files of each node table and then those of the edge table, or those of the dataset."""

    @classmethod
    def find(cls, spec: GraphSpec) -> Self:
        if spec.documents:
            return cls(spec, [find_sources(spec.documents)])
        if spec.dataset:
            return cls(spec, [find_dataset(spec.dataset)])
        return cls(spec, [find_sources(address) for address in [*spec.nodes, str(spec.edges)]])

    def fingerprint(self, context: Context, encoders: Encoders | None = None) -> str:
        """Equal for equal content and options, wherever the files lie."""
        every = [source for sources in self.sources for source in sources]
        if context.cluster.local:
            tasks = [_start_numba, *(source.digest for source in every)]
            digests = context.run("Checking inputs", tasks)[1:]
        else:
            digests = [source.digest() for source in every]
        options = self.spec.model_dump(
            mode="json", exclude={"edges", "nodes", "dataset", "documents"}
        )
        names = [[source.name for source in sources] for sources in self.sources]
        given = encoders and encoders.model_dump_json()
        described = json.dumps(
            [hopline.__version__, options, names, digests, given], sort_keys=True
        )
        return xxhash.xxh3_128_hexdigest(described.encode())

    def within_reach(self, context: Context, scratch: str) -> Self:
        """The same files, where every worker can read them."""
        if context.cluster.local:
            return self
        files = context.store.files
        staged = [
            [
                source.stage(files, f"{scratch}/staged/{table}-{at}")
                for at, source in enumerate(sources)
            ]
            for table, sources in enumerate(self.sources)
        ]
        return replace(self, sources=staged)

    def open(
        self, context: Context, scratch: str
    ) -> tuple[list[Table], Callable[[IdIndex | None], Table]]:
        """The node tables, and a way to open the edges once the ids can tell a header from data."""
        spec = self.spec
        if spec.dataset:
            only, edges = open_dataset(context, scratch, self.sources[0], spec)
            return [only], lambda ids: edges
        of_nodes = Expected(spec, False, title="nodes")
        nodes = [
            open_table(context, f"{scratch}/nodes-{at}", address, sources, of_nodes)
            for at, (address, sources) in enumerate(zip(spec.nodes, self.sources, strict=False))
        ]
        return nodes, lambda ids: open_table(
            context,
            f"{scratch}/edges",
            str(spec.edges),
            self.sources[-1],
            Expected(spec, True, ids, spec.unknown_nodes == "add", "edges"),
        )


def _start_numba() -> str:
    """numba's first call takes most of a second on one core. The others can hash meanwhile."""
    IdIndex.build(from_texts([]))
    return ""
