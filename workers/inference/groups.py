"""Scores and contributions of a head on pooled groups: logits = head(pool(f(S) X))."""

from collections.abc import Callable
from itertools import product

import numpy as np

from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.storage.models import Model
from hopline.workers.inference.heads import HeadAnswers
from hopline.workers.inference.kernels import Numbers, Values
from hopline.workers.inference.neighbourhood import EdgeAllowance
from hopline.workers.inference.results import Scored
from hopline.workers.models.stored_head import Head
from hopline.workers.tables.bad_values import quote

_POOLS: dict[str, Callable[..., Values]] = {"mean": np.mean, "sum": np.sum, "max": np.max}


class GroupAnswers(HeadAnswers):
    """A group's row is all its nodes pooled, and beside that the same for each subgroup."""

    def __init__(self, model: Model, head: Head) -> None:
        super().__init__(model, head)
        groups = self._graph.groups()
        assert groups is not None
        self._groups, self._subgroups = groups, model.manifest.parts
        self._pooling = model.manifest.options.get("pooling", "mean")
        self._projects = False  # the greatest of X W is not the greatest of X, times W
        if self._pooling == "max":
            self.why_not_explainable = "pools by the maximum"

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        """A prediction for each group that the nodes name. Nodes of no group are neighbours."""
        new = self._reader.read(request)
        members: dict[str, list[int]] = {}
        for place, group in enumerate(new.groups):
            if group is not None:
                members.setdefault(group, []).append(place)
        ids = self._new_groups([*members])
        rows, pools = self._rows(new, allowance), [None, *self._subgroups]
        pooled = np.zeros((len(ids) * len(pools), rows.shape[1]))
        for row, (places, subgroup) in zip(pooled, product(members.values(), pools), strict=True):
            if own := [place for place in places if subgroup in (None, new.subgroups[place])]:
                row[:] = _POOLS[self._pooling](rows[own], 0)
        return Scored(ids, self._head.logits(pooled.reshape(len(ids), -1)), new.unknown)

    def _centres(self, row: int) -> tuple[Numbers, Values]:
        groups = self._groups
        nodes = np.flatnonzero(groups.of_node == row).astype(np.int32)
        names = np.array([*groups.parts, ""], object)[groups.part_of_node[nodes]]
        starts = np.array(
            [np.ones(len(nodes)), *(names == subgroup for subgroup in self._subgroups)]
        )
        if self._pooling == "mean":
            starts /= np.maximum(starts.sum(1, keepdims=True), 1)
        return nodes, starts

    def _new_groups(self, ids: list[str]) -> list[str]:
        column = quote(self._graph.manifest.options["group_column"])
        if not ids:
            raise InputError(f"The model predicts for groups. Give the nodes a value of {column}.")
        if (rows := self._groups.ids.find_text(ids)).max() >= 0:
            raise InputError(
                f"The graph already has a group {quote(ids[rows.argmax()])}. Look it up, or give "
                "it new nodes with hopline apply."
            )
        return ids
