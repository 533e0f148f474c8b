"""A question's examples as a table: `hopline labels`, and `hopline predict --backtest`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Int32s, Integers
from hopline.errors import InputError
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import Graph, Split
from hopline.storage.graphs.question import Answer
from hopline.storage.models.model import Model
from hopline.workers.inference.exports import TableFile, as_timestamps
from hopline.workers.models.tasks import predictions_of
from hopline.workers.tables.arrow import from_numpy, from_texts

_TYPES = {"truth": pa.bool_(), "number": pa.float64(), "text": pa.string()}
_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class ExampleRows:
    ids: IdIndex
    """Each is an entity's, with `@` and the cutoff."""
    cutoffs: pa.Array
    labels: Int32s
    classes: pa.Array
    split: Integers
    answer: Answer

    @classmethod
    def of(cls, graph: Graph, answer: Answer) -> Self:
        times, split = graph.times(), graph.split()
        assert times is not None
        assert split is not None
        return cls(
            graph.ids(), as_timestamps(times), graph.labels(), graph.class_array(), split, answer
        )

    def table(self, rows: slice) -> pa.Table:
        ids = pc.replace_substring_regex(self.ids.to_arrow()[rows], "@[^@]*$", "")
        names = from_texts([one.name.lower() for one in Split]).cast(pa.string())
        columns = {
            "id": ids.cast(pa.string()),
            "cutoff": self.cutoffs[rows],
            "label": self.classes.take(from_numpy(self.labels[rows])).cast(_TYPES[self.answer]),
            "split": names.take(from_numpy(self.split[rows].astype(np.int32))),
        }
        return pa.table(columns)

    def file(self) -> TableFile:
        starts = range(0, len(self.ids), _ROWS_AT_ONCE)
        return TableFile(self.table(slice(start, start + _ROWS_AT_ONCE)) for start in starts)


def labels_file(graph: Graph) -> TableFile:
    if not (question := graph.manifest.question):
        raise InputError(f"The graph {graph.manifest.name!r} has no question. Give --target.")
    if not question.examples:
        raise InputError(question.sentence)
    if question.answer == "list":
        from hopline.workers.inference.lists.backtests import label_tables

        return TableFile(label_tables(graph))
    return ExampleRows.of(graph.as_labelled(), question.answer).file()


def measured_model(model: Model) -> Model:
    """With the examples that its weights were fitted and measured on as its nodes."""
    if not model.manifest.input.question:
        raise InputError(
            f"The model {model.manifest.name!r} answers no question, so its nodes are its "
            "examples. Leave --backtest out."
        )
    return model.as_labelled()


def backtest_file(model: Model) -> TableFile:
    """`label` is what came true."""
    measured, question = measured_model(model), model.manifest.input.question
    assert question
    if question.answer == "list":
        from hopline.workers.inference.lists.backtests import backtest_tables

        return TableFile(backtest_tables(model))
    examples, predictions = (
        ExampleRows.of(measured.graph(), question.answer),
        predictions_of(measured),
    )

    def tables() -> Iterator[pa.Table]:
        for block in predictions.blocks:
            table = examples.table(predictions.array.span(block))
            found = predictions.as_table(table["id"], predictions.array.read_block(block))
            for name in found.column_names[1:]:
                table = table.append_column("predicted" if name == "label" else name, found[name])
            yield table

    return TableFile(tables())
