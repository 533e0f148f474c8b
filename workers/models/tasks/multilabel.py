"""Any number of labels for each node: a sigmoid for each, and the sum of their cross-entropies."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import AnyArray, Float32s, Float64s, Int32s, Int64s, Mask
from hopline.errors import InputError
from hopline.storage.arrays.csr import Csr
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.evaluation import metrics
from hopline.workers.models.predictions.decoders import LEAST_LOGIT, MultilabelDecoder
from hopline.workers.models.tasks.base import (
    Baseline,
    Calibration,
    Derivatives,
    Evidence,
    Task,
    check_count,
)
from hopline.workers.models.tasks.likeness import SetLikeness
from hopline.workers.models.tasks.thresholds import choose_threshold

if TYPE_CHECKING:
    from torch import Tensor


class Multilabel(Task):
    """The outputs are the labels of the training nodes. Any other counts as missed."""

    options = frozenset({"threshold"})
    metric = "micro_f1"
    decoder = MultilabelDecoder
    likeness = SetLikeness

    @staticmethod
    def baseline(manifest: ModelManifest) -> Baseline | None:
        if "threshold" in manifest.options:
            return None  # the user has given micro-F1 up, for precision or recall
        val = manifest.metrics["val"]
        hits = np.cumsum(sorted((one.nodes for one in val.per_class.values()), reverse=True))
        claimed = np.arange(1, len(hits) + 1) * val.nodes
        best = float((2 * hits / (hits[-1] + claimed)).max())
        return Baseline("micro_f1", "always the commonest labels", best)

    def prepare(self, train: Int32s, outputs: list[str] | None) -> None:
        import scipy.sparse  # slow to load, and the other tasks do without it

        given = self._labels.sets_for(outputs) if outputs else self._labels.sets
        names, owners = given.names, given.owners()
        self.outputs = outputs or _names(names.take(np.unique(given.codes[np.isin(owners, train)])))
        named = pc.unique(pa.concat_arrays([pa.array(self.outputs, names.type), names]))
        cells = (owners, pc.index_in(names, named).to_numpy()[given.codes])
        shape = len(self._labels), len(named)
        sets = scipy.sparse.csr_array((np.ones(len(owners), np.bool_), cells), shape)
        self._sizes = np.diff(sets.indptr)
        self._sets = sets[:, : len(self.outputs)]

    def tree_objective(self) -> dict[str, Any]:
        return {"objective": "binary"}

    def plain_labels(self, targets: Int32s, output: int) -> AnyArray:
        return np.asarray(self._sets[:, [output]].toarray()[targets, 0], np.float32)

    def label_table(self, targets: Int32s) -> tuple[list[str], Csr]:
        sets = self._sets[targets]
        indptr, indices = sets.indptr.astype(np.int64), sets.indices.astype(np.int32)
        return super().label_table(targets)[0], Csr(indptr, indices, sets.data.astype(np.float32))

    def losses(self, logits: Float32s, targets: Int32s) -> Float32s:
        return np.asarray(_softplus(np.where(self._truth(targets), -logits, logits)).sum(1))

    def tensor_losses(self, logits: "Tensor", targets: "Tensor") -> "Tensor":
        truth = logits.new_tensor(self._truth(targets.cpu().numpy()))
        return (logits.logaddexp(logits.new_zeros(())) - logits * truth).sum(1)

    def derivatives(self, logits: Float32s, targets: Int32s) -> Derivatives:
        """By the logit of being wrong, which keeps its digits where a label is nearly certain."""
        signs = np.where(self._truth(targets).T, np.float32(-1), np.float32(1))
        logits *= signs
        loss = _softplus(logits).sum(0).sum(dtype=np.float64)
        wrong = 1 / (1 + np.exp(-np.clip(logits, LEAST_LOGIT, -LEAST_LOGIT)))
        return Derivatives(float(loss), wrong * signs, (wrong * (1 - wrong)).sum(1))

    def first_bias(self, targets: Int32s) -> Float64s:
        counts = np.bincount(targets, minlength=self._sets.shape[0]) @ self._sets
        return np.asarray(np.log((counts + 0.5) / (len(targets) - counts + 0.5)))

    def example_metrics(self, logits: Float32s, targets: Int32s) -> Float64s:
        """Each example is given as many labels as it has, so that no threshold is needed."""
        truth = self._truth(targets)
        hits = _hits_among_first(logits, truth, truth.sum(1))
        return np.stack([hits, truth.sum(1)], 1).astype(np.float64)

    def calibrate(self, logits: Float32s, targets: Int32s, scale: bool) -> Calibration:
        """Also one threshold for all labels: by default, the one that gives the best micro-F1."""
        found, truth = super().calibrate(logits, targets, scale), self._truth(targets)
        rule = self._spec.threshold or ("f1" if truth.any() else 0.5)
        p = MultilabelDecoder(self.outputs).activate(logits / found.temperature)
        return replace(found, threshold=choose_threshold(rule, truth.ravel(), p.ravel()))

    def evidence(self, logits: Float32s, targets: Int32s, threshold: float | None) -> Evidence:
        truth, sizes = self._truth(targets), self._sizes[targets]
        cut = np.float32(0.5 if threshold is None else threshold)
        given = MultilabelDecoder(self.outputs).activate(logits) >= cut
        tables = (truth & given, truth, given)
        by_node = [tables[0].sum(1), sizes, given.sum(1), _hits_among_first(logits, truth, sizes)]
        return {
            "by_node": np.stack(by_node, 1).astype(np.int32),
            "by_label": np.stack([table.sum(0) for table in tables])[None],
        }

    def metrics(self, evidence: Evidence) -> dict[str, Any]:
        hits, true, claimed, first = evidence["by_node"].T
        micro_f1, interval = metrics.ratio(2 * hits, true + claimed)
        by_label = evidence["by_label"].sum(0)
        return {
            "score": micro_f1,
            "micro_f1": micro_f1,
            "macro_f1": metrics.macro_f1(*by_label),
            "micro_f1_top_k": metrics.ratio(first, true)[0],
            "precision": metrics.ratio(hits, claimed)[0],
            "recall": metrics.ratio(hits, true)[0],
            "intervals": {"micro_f1": [max(interval[0], 0.0), min(interval[1], 1.0)]},
            "per_class": metrics.per_class(self.outputs, *by_label),
        }

    def _truth(self, targets: AnyArray) -> Mask:
        return np.asarray(self._sets[targets].toarray())


def _softplus(logits: Float32s) -> Float32s:
    small = np.exp(np.maximum(-np.abs(logits), LEAST_LOGIT))
    return np.asarray(np.maximum(logits, 0) + np.log1p(small))


def _hits_among_first(logits: Float32s, truth: Mask, counts: AnyArray) -> Int64s:
    ranked = np.take_along_axis(truth, np.argsort(-logits, 1, kind="stable"), 1)
    return np.asarray((ranked & (np.arange(truth.shape[1]) < counts[:, None])).sum(1))


def _names(items: pa.Array) -> list[str]:
    names = pc.unique(items)
    if not len(names):
        raise InputError("No training node has any label. Check --label-column.")
    check_count(len(names), "different labels")
    return sorted(names.to_pylist())
