"""`hopline predict --pairs`: a score for each row of a table of sources and targets."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.workers.inference.exports import TableFile
from hopline.workers.inference.lists.answers import ListAnswers
from hopline.workers.inference.lists.stored import lists_of
from hopline.workers.ingest.edge_tables.roles import EdgeTable
from hopline.workers.ingest.edge_tables.values import read_ends
from hopline.workers.ingest.id_index import find_linked
from hopline.workers.ingest.inputs import Inputs
from hopline.workers.runtime.context import Context
from hopline.workers.tables.arrow import from_numpy, from_texts
from hopline.workers.tables.formats.expected import Expected
from hopline.workers.tables.formats.names import find_ends, find_name, list_names
from hopline.workers.tables.listing import find_sources
from hopline.workers.tables.table import Table, open_table


class PairsFile(TableFile):
    """`source`, `target` and `score`, in the table's order. An unknown target has no score."""

    def __init__(self, context: Context, scratch: str, answers: ListAnswers, address: str) -> None:
        """The pairs lie in `scratch`, of the store of `context`, until the file is written."""
        graph = answers.model.manifest.input
        spec = GraphSpec(edges=address, encoding=graph.options["encoding"], ranks="recommend")
        inputs = Inputs(spec, [find_sources(address)]).snapshot(context, scratch)
        expected = Expected(spec, True, answers.lookup.ids, title="pairs")
        table = open_table(context, scratch, str(inputs.spec.edges), inputs.sources[0], expected)
        own = [graph.column_with("source"), graph.column_with("target")]
        pairs = _with_ends(table, spec, own)
        if (
            not table.headerless
            and lists_of(answers.lookup).items.find_text([pairs.target])[0] >= 0
        ):
            raise InputError(f"{table.address} starts with a pair. Put source,target above it.")
        super().__init__(self._scored(answers, pairs))
        self.unknown = 0

    def _scored(self, answers: ListAnswers, pairs: EdgeTable) -> Iterator[pa.Table]:
        known = answers.lookup.ids, lists_of(answers.lookup).items
        ends = (read_ends(pairs, *batch) for batch in pairs.table.batches(pairs.columns))
        for ids in ends if pairs.table.rows else [[from_texts([])] * 2]:
            sources, targets = map(find_linked, known, ids)
            scores = answers.pair_scores(sources, targets)
            self.unknown += int((missing := np.isnan(scores)).sum())
            columns = [*(one.cast(pa.string()) for one in ids), from_numpy(scores, missing)]
            yield pa.table(columns, ["source", "target", "score"])


def _with_ends(table: Table, spec: GraphSpec, own: list[str | None]) -> EdgeTable:
    """By the names that the model's edges have, by usual names, or as the only two columns."""
    names = table.names
    only = names if len(names) == 2 else [None, None]
    for source, target in ([find_name(names, x or "") for x in own], find_ends(names, spec), only):
        if source and target:
            return EdgeTable(table, source, target, None)
    raise InputError(
        f"{table.address} has the columns {list_names(names) or 'none'}. Call the two ends of "
        "each pair source and target."
    )
