"""Scores and contributions of a head on pooled groups: logits = head(pool(f(S) X))."""

import numpy as np
from numpy.typing import NDArray

from hopline._arrays import Float64s, Floats, Int32s, Int64s
from hopline.errors import InputError
from hopline.specs.answering import NewNodes
from hopline.specs.model import Pooling
from hopline.specs.propagation import PropagationSpec
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import EdgeAllowance, Scored
from hopline.workers.kinds.edge_list.score.heads import HeadAnswers
from hopline.workers.kinds.edge_list.score.request import EncodedNodes
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.sparse.reductions import pool_rows
from hopline.workers.tables.bad_values import quote

Members = list[Int64s]
"""The places of all the nodes of a group, and then of those of each subgroup."""


class Pools:
    """A group's row is all its nodes pooled, and beside that the same for each subgroup."""

    def __init__(self, model: Model) -> None:
        graph = model.graph()
        groups = graph.groups()
        assert groups is not None
        self._groups, self._subgroups = groups, model.manifest.parts
        self._column = graph.manifest.options["group_column"]
        self.how: Pooling = model.manifest.options.get("pooling", "mean")

    def of_new(self, new: EncodedNodes) -> tuple[list[str], list[Members]]:
        """The groups that a request's nodes name, and each one's places among those nodes."""
        members: dict[str, list[int]] = {}
        for place, group in enumerate(new.groups):
            if group is not None:
                members.setdefault(group, []).append(place)
        if not members:
            raise InputError(
                f"The model predicts for groups. Give the nodes a value of {quote(self._column)}."
            )
        self._check_new([group for group in new.groups[: len(new.ids) - len(new.known)] if group])
        subgroups = np.array(new.subgroups, object)
        return [*members], [self._split(np.array(own), subgroups[own]) for own in members.values()]

    def of_stored(self, row: int) -> tuple[Int32s, Members]:
        """A stored group's nodes, and its places among them."""
        groups = self._groups
        nodes = np.flatnonzero(groups.of_node == row).astype(np.int32)
        subgroups = np.array([*groups.parts, ""], object)[groups.part_of_node[nodes]]
        return nodes, self._split(np.arange(len(nodes)), subgroups)

    def pooled(self, rows: Floats, groups: list[Members]) -> Float64s:
        return np.array(
            [np.concatenate([pool_rows(rows[own], self.how) for own in one]) for one in groups]
        )

    def _split(self, places: Int64s, subgroups: NDArray[np.object_]) -> Members:
        return [places, *(places[subgroups == subgroup] for subgroup in self._subgroups)]

    def _check_new(self, ids: list[str]) -> None:
        if (rows := self._groups.ids.find_text(ids)).max(initial=-1) >= 0:
            raise InputError(
                f"The graph already has a group {quote(ids[rows.argmax()])}. Look it up, or give "
                "it new nodes with hopline update."
            )


class GroupAnswers(HeadAnswers):
    def __init__(self, model: Model, spec: PropagationSpec, head: Head) -> None:
        super().__init__(model, spec, head)
        self._pools = Pools(model)
        self._projects = False  # the greatest of X W is not the greatest of X, times W
        if self._pools.how == "max":
            self.why_not_explainable = "pools by the maximum"

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        """A prediction for each group that the nodes name. Nodes of no group are neighbours."""
        new = self._around.reader.read(request)
        ids, members = self._pools.of_new(new)
        pooled = self._pools.pooled(self._rows(self._around.grown(new), allowance), members)
        return Scored(ids, self._head.logits(pooled), new.unknown)

    def _centres(self, row: int) -> tuple[Int32s, Float64s]:
        nodes, members = self._pools.of_stored(row)
        starts = np.zeros((len(members), len(nodes)))
        for start, own in zip(starts, members, strict=True):
            start[own] = 1 / max(len(own), 1) if self._pools.how == "mean" else 1
        return nodes, starts
