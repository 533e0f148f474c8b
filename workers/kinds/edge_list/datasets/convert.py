"""Finding a dataset's layout, and turning it into the two tables that the rest of ingest reads."""

import re
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.kinds.edge_list.datasets.archives import GraphSaint, Reddit
from hopline.workers.kinds.edge_list.datasets.layout import STEP, Layout, label_column, split_column
from hopline.workers.kinds.edge_list.datasets.npz import Npz
from hopline.workers.kinds.edge_list.datasets.ogb import Ogb
from hopline.workers.kinds.edge_list.datasets.planetoid import Planetoid
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import READING
from hopline.workers.tables.arrow import from_numpy, from_texts
from hopline.workers.tables.formats.names import list_names
from hopline.workers.tables.formats.pieces import ParsedFile, PieceWriter
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.sources import Source
from hopline.workers.tables.table import Table

LAYOUTS: list[type[Layout]] = [Planetoid, Ogb, Reddit, GraphSaint, Npz]

_FAULTS = (
    *(ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError),
    *(EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error),
    *(SyntaxError, tokenize.TokenError),  # from the header of a .npy
)


def find_dataset(address: str) -> list[Source]:
    """The files that will be read, of those that an address stands for."""
    return [*_layout(address, find_sources(address)).files.values()]


def open_dataset(
    context: Context, prefix: str, sources: list[Source], spec: GraphSpec
) -> tuple[Table, Table]:
    """The node table and the edge table."""
    address, files = str(spec.dataset), context.store.files
    layout = _layout(address, sources)
    tasks = [
        partial(_guarded, write, layout, spec, PieceWriter(files, f"{prefix}/{name}"))
        for name, write in (("nodes", _write_nodes), ("edges", _write_edges))
    ]
    nodes, edges = (
        Table.from_files(address, [(Source(address, ""), parsed)])
        for parsed in context.run("Opening the dataset", tasks, READING)
    )
    return nodes, edges


def _layout(address: str, sources: list[Source]) -> Layout:
    for layout in LAYOUTS:
        marks = [found for source in sources if (found := re.fullmatch(layout.MAIN, source.name))]
        if len({mark[1] for mark in marks}) > 1:
            raise InputError(
                f"{address} holds several datasets: {list_names([mark[0] for mark in marks])}. "
                "Name the folder or the file of one, or match its files with a glob."
            )
        if marks:
            pattern = f"{re.escape(marks[0][1])}({layout.FILES})"
            matches = ((re.fullmatch(pattern, source.name), source) for source in sources)
            return layout({found[1]: source for found, source in matches if found})
    raise InputError(
        f"{address} has none of the layouts that --dataset reads: "
        f"{', '.join(layout.TITLE for layout in LAYOUTS)}. Name the unpacked folder (for OGB, the "
        "one above raw/), or give tables with --edges and --nodes."
    )


def _guarded(
    write: Callable[[Layout, GraphSpec, PieceWriter], ParsedFile],
    layout: Layout,
    spec: GraphSpec,
    writer: PieceWriter,
) -> ParsedFile:
    try:
        return write(layout, spec, writer)
    except InputError:
        raise
    except _FAULTS as error:
        raise Source(str(spec.dataset), "").damaged(f"a dataset ({layout.TITLE})", error) from None


def _write_nodes(layout: Layout, spec: GraphSpec, writer: PieceWriter) -> ParsedFile:
    labels, splits = label_column(layout.labels()), layout.splits()
    if spec.split_index >= max(splits, 1):
        raise InputError(
            f"--split-index is {spec.split_index}, and {spec.dataset} has {splits} splits. "
            "They are numbered from 0."
        )
    nodes = len(labels)
    split = split_column(layout.split(spec.split_index), nodes) if splits else None
    names = from_texts(["", "train", "val", "test"])
    empty = (np.empty((min(STEP, nodes - start), 0)) for start in range(0, nodes, STEP))
    start, batch = 0, {}
    for matrix in layout.features() or empty:
        stop = start + len(matrix)
        if stop > nodes:
            raise ValueError(f"it has {nodes:,} labels, and more rows of features")
        batch = {spec.id_column: from_numpy(np.arange(start, stop))}
        batch[spec.label_column] = labels[start:stop]
        if split is not None:
            batch[spec.split_column] = names.take(from_numpy(split[start:stop]))
        if matrix.size:
            with np.errstate(over="ignore"):
                values = from_numpy(matrix.astype(np.float32, "C", copy=False).ravel())
            batch["features"] = pa.FixedSizeListArray.from_arrays(values, matrix.shape[1])
        writer.add(batch)
        start = stop
    if start < nodes:
        raise ValueError(f"it has {nodes:,} labels, and {start:,} rows of features")
    return ParsedFile([*batch], [*writer.finish()], complete=frozenset(["features"]))


def _write_edges(layout: Layout, spec: GraphSpec, writer: PieceWriter) -> ParsedFile:
    names, weights = [spec.source_column, spec.target_column], layout.weights()
    batches: Iterable[tuple[AnyArray, ...]] = layout.edges()
    if weights:
        names.append(spec.weight_column)
        batches = ((*ends, some) for ends, some in zip(batches, weights, strict=True))
    for columns in batches:
        if len({len(one) for one in columns}) > 1:
            raise ValueError("its edges' ends and weights differ in number")
        native = (one.astype(one.dtype.newbyteorder("="), copy=False) for one in columns)
        writer.add(dict(zip(names, map(from_numpy, native), strict=True)))
    return ParsedFile(names, [*writer.finish()])
