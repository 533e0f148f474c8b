from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.storage.graphs.graph import Graph
from hopline.storage.pins import PINS
from hopline.workers.ingest.stage import ingest
from hopline.workers.kinds.registry import kind_for
from hopline.workers.tables.encoders.fitted import Encoders


@dataclass
class Stored:
    """A stored graph as plain values."""

    graph: Graph

    def __getattr__(self, name):
        return getattr(self.graph.manifest, name)

    @cached_property
    def ids(self):
        return self.graph.ids().to_arrow().to_pylist()

    @cached_property
    def x(self):
        array = self.graph.features()
        return np.concatenate([array.read_block(block) for block in range(array.grid[0])])

    @property
    def encoders(self):
        return Encoders.load(self.graph.files, self.data)

    @property
    def types(self):
        return {encoder.column: encoder.type for encoder in self.encoders.columns}

    @cached_property
    def named(self):
        return dict(zip(self.encoders.names, self.x.T.tolist(), strict=True))

    @property
    def labels(self):
        classes = [*self.graph.class_array().to_pylist(), None]
        return [classes[code] for code in self.graph.labels()]

    @property
    def split(self):
        return self.graph.split().tolist()

    @property
    def pairs(self):
        """The weight of each (source, target). An undirected pair appears once, in order."""
        adjacency, found = self.graph.adjacency("in"), {}
        for block, first in enumerate(adjacency.bounds[:-1]):
            indptr, sources, weights = adjacency.block(block, adjacency.indptr())
            targets = first + np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
            for at, ends in enumerate(zip(sources, targets, strict=True)):
                pair = [self.ids[end] for end in ends]
                weight = 1 if weights is None else float(weights[at])
                found[tuple(pair if self.directed else sorted(pair))] = weight
        return found


@pytest.fixture
def write(tmp_path):
    """Text or bytes go into a file as they are, and a dict of columns into Parquet."""
    numbers = count()

    def write_file(content, name=None):
        tabular = isinstance(content, dict | pa.Table)
        path = tmp_path / (name or f"table{next(numbers)}.{'parquet' if tabular else 'csv'}")
        path.parent.mkdir(parents=True, exist_ok=True)
        if tabular:
            pq.write_table(pa.table(content), path, row_group_size=1000)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def load(context, write):
    """Ingest tables, each given as a path or as content for `write`."""

    def address(table):
        return str(table if hasattr(table, "exists") else write(table))

    def load_graph(nodes=(), edges="source,target\n", context=context, **options):
        hooks = {name: options.pop(name, None) for name in ("check_budget", "like")}
        if "dataset" in options:
            options["dataset"] = str(options["dataset"])
        else:
            tables = nodes if isinstance(nodes, list | tuple) else [nodes]
            options |= {"edges": address(edges), "nodes": [*map(address, tables)]}
        spec = GraphSpec.parse(options)
        return Stored(ingest(context, kind_for(spec), "g", spec, **hooks))

    return load_graph


@pytest.fixture
def stored(store):
    """The store's files, but for the pin that lasts as long as the context."""
    return lambda: sorted(file for file in store.files.walk("") if not file.key.startswith(PINS))


@pytest.fixture
def refusal(load, stored):
    """The message with which the input is refused. The store must be left as it was."""

    def refuse(*tables, **options):
        before = stored()
        with pytest.raises(InputError) as caught:
            load(*tables, **options)
        assert stored() == before
        return str(caught.value)

    return refuse
