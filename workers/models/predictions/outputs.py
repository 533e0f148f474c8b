"""Predictions that are a value for each of a model's outputs, such as a class's probability."""

from typing import Any, Self

import pyarrow as pa
from numpy.typing import NDArray

from hopline.specs.answering import FileFormat
from hopline.storage.models.model import Model
from hopline.workers.models.predictions.base import FlipTest, Predictions, Stored, export_bytes
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.predictions.rendering import Renderer


class OutputPredictions(Predictions):
    """`scoring.py` writes a whole graph's, and measures them in the same pass."""

    def __init__(self, model: Model, decoder: OutputDecoder) -> None:
        super().__init__(model)
        self._decoder, self._renderer = decoder, Renderer(model.manifest, decoder)

    def check_size(self, nodes: int) -> None:
        self._renderer.check_size(nodes)

    def as_json(self, nodes: list[str], stored: Stored, **more: Any) -> bytes:
        return self._renderer.render(nodes, stored, **more)

    def as_table(self, ids: pa.Array, stored: Stored) -> pa.Table:
        return pa.table({"id": ids.cast(pa.string())} | self._decoder.columns(stored))

    def export_bytes(self, format: FileFormat) -> int:
        wide = self._decoder.probabilistic and format == "parquet"
        return export_bytes(self.array, wide) + self.array.chunks[0] * self._decoder.answer_bytes()

    def flip_test(self, new: Self, sample: Stored) -> FlipTest:
        return self._decoder.flip_test(new._decoder, sample)

    def scores(self, sample: Stored, positive: str | None) -> tuple[str, NDArray[Any]]:
        return self._decoder.scores(sample, positive)

    def shares(self, sample: Stored) -> dict[str, float]:
        return self._decoder.shares(sample)
