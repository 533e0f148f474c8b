"""Predictions that are a value for each of a model's outputs, such as a class's probability."""

from typing import Any, Self

import pyarrow as pa
from pydantic_core import to_json

from hopline._arrays import AnyArray
from hopline.errors import InputError
from hopline.specs.answering import FileFormat
from hopline.storage.models.model import Model
from hopline.workers.models.predictions.base import FlipTest, Predictions, export_bytes
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.predictions.rendering import RecordWriter

MAX_VALUES = 5_000_000
"""The most outputs in one answer, over all its nodes."""
MAX_REPLY_BYTES = 128 << 20
"""The most text in one answer, which long names can reach before the outputs are too many."""


class OutputPredictions(Predictions):
    """`scoring.py` writes a whole graph's, and measures them in the same pass."""

    def __init__(self, model: Model, decoder: OutputDecoder) -> None:
        super().__init__(model)
        self._decoder, self._writer = decoder, RecordWriter(decoder.field, decoder.names)
        head = to_json({"model": model.manifest.name, "version": model.manifest.version})
        self._head = head[:-1] + b',"predictions":['
        question = model.manifest.input.question
        self._always = {"as_of": question.as_of} if question else {}

    def check_size(self, nodes: int) -> None:
        if nodes * (outputs := len(self._decoder.names)) > MAX_VALUES:
            raise InputError(
                f"{nodes:,} nodes of {outputs:,} outputs are more than {MAX_VALUES:,} "
                "values. Ask for fewer at a time, or export them with hopline predict --out."
            )
        if nodes * self._writer.node_bytes > MAX_REPLY_BYTES:
            raise InputError(
                f"The answer for {nodes:,} nodes would be over {MAX_REPLY_BYTES >> 20} MiB. Ask "
                "for fewer at a time, or export them with hopline predict --out."
            )

    def as_json(self, nodes: list[str], stored: AnyArray, **more: Any) -> bytes:
        decoder, answers = self._decoder, self._decoder.predicted(stored)
        if decoder.probabilistic:
            records = self._writer.write(nodes, answers, decoder.probability(stored), stored)
        else:
            pairs = zip(nodes, answers, strict=True)
            listed = [{"node": node, decoder.field: one} for node, one in pairs]
            records = to_json(listed, inf_nan_mode="null")[1:-1]
        return b"".join((self._head, records, b"],", to_json(self._always | more)[1:]))

    def as_table(self, ids: pa.Array, stored: AnyArray) -> pa.Table:
        return pa.table({"id": ids.cast(pa.string())} | self._decoder.columns(stored))

    def export_bytes(self, format: FileFormat) -> int:
        wide = self._decoder.probabilistic and format == "parquet"
        return export_bytes(self.array, wide) + self.array.chunks[0] * self._decoder.answer_bytes()

    def flip_test(self, new: Self, sample: AnyArray) -> FlipTest:
        return self._decoder.flip_test(new._decoder, sample)

    def scores(self, sample: AnyArray, positive: str | None) -> tuple[str, AnyArray]:
        return self._decoder.scores(sample, positive)

    def shares(self, sample: AnyArray) -> dict[str, float]:
        return self._decoder.shares(sample)
