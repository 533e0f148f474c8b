"""Answering for single nodes from a model's stored predictions."""

from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from hopline._arrays import AnyArray
from hopline.errors import DamagedStoreError, InputError, NotFoundError
from hopline.storage.models.model import Model
from hopline.workers.models.tasks import predictions_of


class Lookup:
    """One version of a model, open for lookups by id."""

    def __init__(self, model: Model) -> None:
        self.model, self.manifest = model, model.manifest
        self.ids, self.predictions = model.ids(), predictions_of(model)

    def load(self) -> None:
        """Do now all that a first lookup would wait for."""
        for block in self.predictions.blocks:
            with suppress(DamagedStoreError):  # reported to whoever asks for one of its nodes
                self.predictions.load(block)
        with suppress(InputError):  # lists are asked for in another way
            self.known_as_json([""])

    def check(self) -> None:
        """Raise if any prediction is damaged."""
        for block in self.predictions.blocks:
            self.predictions.load(block)

    def answer(self, nodes: list[str]) -> dict[str, Any]:
        """The predictions for `nodes`. An unknown one is an error."""
        return dict(from_json(self.as_json(nodes)))

    def as_json(self, nodes: list[str]) -> bytes:
        return self.predictions.as_json(nodes, self.values(self.rows(nodes)), missing=[])

    def known_as_json(self, nodes: list[str]) -> bytes:
        """The predictions for the known nodes, in order, and the others as `missing`."""
        rows, missing = self.ids.find_text(nodes).tolist(), []
        if -1 in rows:
            missing = [node for node, row in zip(nodes, rows, strict=True) if row < 0]
            nodes = [node for node, row in zip(nodes, rows, strict=True) if row >= 0]
            rows = [row for row in rows if row >= 0]
        return self.predictions.as_json(nodes, self.values(rows), missing=missing)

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

    def values(self, rows: list[int]) -> AnyArray:
        self.predictions.check_size(len(rows))
        return self.predictions.read(rows)
