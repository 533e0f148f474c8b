"""Answering for single nodes from a model's stored predictions."""

from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.storage.models.model import Model
from hopline.workers.inference.rendering import Renderer

_FEW_A_CHUNK = 8
"""With fewer rows than this for each chunk, they are fastest taken one by one."""


class Lookup:
    """One version of a model, open for lookups. Each chunk is checked once and stays mapped."""

    def __init__(self, model: Model) -> None:
        self.model, self.manifest = model, model.manifest
        self.ids, self.renderer = model.ids(), Renderer(model.manifest)
        self._predictions = predictions = model.predictions()
        self._chunks = predictions.grid[0]
        self.chunk = cache(lambda block: predictions.read_chunk((block, 0), mapped=True))

    def load(self) -> None:
        """Do now all that a first lookup would wait for."""
        for block in range(self._chunks):
            with suppress(DamagedStoreError):  # reported to whoever asks for one of its nodes
                self.chunk(block)
        self.known_as_json([""])

    def check(self) -> None:
        """Raise if any prediction is damaged."""
        for block in range(self._chunks):
            self.chunk(block)

    def answer(self, nodes: list[str]) -> dict[str, Any]:
        """The predictions for `nodes`. An unknown one is an error."""
        return dict(from_json(self.as_json(nodes)))

    def as_json(self, nodes: list[str]) -> bytes:
        return self.renderer.render(nodes, self.values(self.rows(nodes)), missing=[])

    def known_as_json(self, nodes: list[str]) -> bytes:
        """The predictions for the known nodes, in order, and the others as `missing`."""
        rows, missing = self.ids.find_text(nodes).tolist(), []
        if -1 in rows:
            missing = [node for node, row in zip(nodes, rows, strict=True) if row < 0]
            nodes = [node for node, row in zip(nodes, rows, strict=True) if row >= 0]
            rows = [row for row in rows if row >= 0]
        return self.renderer.render(nodes, self.values(rows), missing=missing)

    def rows(self, nodes: list[str]) -> list[int]:
        """The row of each node. Raises NotFoundError if any has none."""
        rows: list[int] = self.ids.find_text(nodes).tolist()
        if -1 in rows:
            missing = [node for node, row in zip(nodes, rows, strict=True) if row < 0]
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            raise NotFoundError(
                f"Version {self.manifest.version} of the model {self.manifest.name!r} has no node "
                f"{', '.join(map(repr, missing[:5]))}{more}. Ids are text, and must match exactly."
            )
        return rows

    def values(self, rows: list[int]) -> NDArray[np.float32]:
        self.renderer.check_size(len(rows))
        height, width = self._predictions.chunks
        if len(rows) < _FEW_A_CHUNK * self._chunks:
            found = [self.chunk(row // height)[row % height] for row in rows]
            return np.array(found, np.float32).reshape(-1, width)
        blocks, offsets = np.divmod(rows, height)
        order = blocks.argsort()
        offsets, ends = offsets[order], np.bincount(blocks).cumsum().tolist()
        by_chunk = [
            self.chunk(block).take(offsets[start:end], 0)
            for block, (start, end) in enumerate(pairwise([0, *ends]))
            if start < end
        ]
        values = np.empty((len(rows), width), np.float32)
        values[order] = np.concatenate(by_chunk)
        return values
