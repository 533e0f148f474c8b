"""Scores and contributions of any model that maps a whole row of features to its logits."""

import numpy as np

from hopline._arrays import Float32s, Floats, Int32s
from hopline.specs.answering import NewNodes
from hopline.specs.propagation import PropagationSpec
from hopline.storage.graphs.feature_sets import FeatureSets
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Contributions, Edge, EdgeAllowance, Scored
from hopline.workers.inference.request_rows import check_size
from hopline.workers.ingest.reach import Scope
from hopline.workers.kinds.edge_list.score.feature_rows import FeatureRows
from hopline.workers.kinds.edge_list.score.groups import Pools
from hopline.workers.kinds.edge_list.score.subgraph import SubgraphReader
from hopline.workers.models.linear.stored_head import RowModel
from hopline.workers.propagate.names import pooled_names


class RowAnswers:
    """For trees, and for features that aren't linear in X. A logit is split by feature alone."""

    def __init__(self, model: Model, spec: PropagationSpec, head: RowModel) -> None:
        self._model, self._head, self._around = model, head, SubgraphReader(model, spec)
        self._rows = FeatureRows(model, self._around)
        self._pools = Pools(model) if model.manifest.grouped else None
        self.why_not_explainable = head.why_not_explainable
        self.scope = Scope(self._rows.hops, self._around.spec.direction, len(self._rows.names))

    def score(self, request: NewNodes, allowance: EdgeAllowance) -> Scored:
        new, pools = self._around.reader.read(request), self._pools
        check_size(len(new.features), len(self._rows.names))
        ids, members = pools.of_new(new) if pools else (new.ids, [])
        # Nodes that --unknown-nodes add has made follow those that were asked about.
        added = new.unknown[: len(new.features) - len(new.ids)]
        fresh = len(new.ids) - len(new.known)
        owners = (
            [*new.groups[:fresh], *[None] * len(added)] if pools else [*new.ids[:fresh], *added]
        )
        rows = self._rows.of(self._around.grown(new), owners, allowance)
        rows = pools.pooled(rows, members).astype(np.float32) if pools else rows[: len(ids)]
        return Scored(ids, self._head.logits(rows), new.unknown)

    def stored_logits(self, rows: Int32s, allowance: EdgeAllowance) -> Floats:
        return self._head.logits(self._rows.of(self._around.stored(rows), [], allowance))

    def contributions(self, row: int, output: int, allowance: EdgeAllowance) -> Contributions:
        if self._pools:
            nodes, members = self._pools.of_stored(row)
            [values] = self._pools.pooled(self._stored(nodes, allowance), [members])
        else:
            [values] = self._stored(np.array([row], np.int32), allowance)
        by_feature, bias = self._head.contributions(values.astype(np.float32), output)
        itself = self._model.ids().take(np.array([row]))
        names = pooled_names(self._rows.names, self._model.manifest.parts)
        by_node = np.array([by_feature.sum()])
        return Contributions(itself, by_node, np.zeros(1, np.int64), names, by_feature, bias)

    def links(self, ids: list[str]) -> list[Edge]:
        return []

    def _stored(self, nodes: Int32s, allowance: EdgeAllowance) -> Float32s:
        """From the model's feature set, if the store still has that."""
        found = FeatureSets(self._model.files).find(self._model.manifest.feature_set or "")
        if found and found.manifest.columns == len(self._rows.names):
            return found.values().read_rows(nodes)
        return self._rows.of(self._around.stored(nodes), [], allowance)
