"""How two versions' predictions differ: node by node, and in their distribution."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline.storage.arrays.chunked import Array
from hopline.storage.arrays.patches import PatchedArray
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.stability import decile_shares, sample_rows, stability_index
from hopline.workers.models.tasks.decoders import Values, decoder_of
from hopline.workers.runtime.cancellation import checkpoint

Mask = NDArray[np.bool_]
Rows = NDArray[np.integer[Any]]

_MOST_LABELS = 100


class Predictions:
    """One version's stored values. Each chunk is checked once and stays mapped."""

    def __init__(self, model: Model) -> None:
        self.manifest, self.ids = model.manifest, model.ids()
        self.array = array = model.predictions()
        self._chunk = cache(lambda block: array.read_chunk((block, 0), mapped=True))
        most = max((1 << 21) // array.shape[1], 1000)
        rows = sample_rows(array.shape[0])
        self.sample = self.rows(rows[:: -(-len(rows) // most) or 1])

    def rows(self, rows: Rows) -> Values:
        values = np.empty((len(rows), self.array.shape[1]), np.float32)
        blocks, offsets = np.divmod(rows, self.array.chunks[0])
        order = blocks.argsort(kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            if len(places):
                values[places] = self._chunk(int(blocks[places[0]])).take(offsets[places], 0)
        return values


def common_and_flipped(old: Predictions, new: Predictions) -> tuple[int, int]:
    """How many nodes both versions have, and for how many of those the answer changed."""
    differs = _flip_test(old, new)
    rows = _rows_to_compare(old.array, new.array)
    common, flipped = old.array.shape[0] - len(rows), 0
    step = max((1 << 20) // max(old.array.shape[1], new.array.shape[1], 8), 1)
    for start in range(0, len(rows), step):
        checkpoint()
        some = np.asarray(rows[start : start + step])
        places = np.concatenate([*map(new.ids.find, old.ids.batches(some))])
        kept = places >= 0
        common += int(kept.sum())
        flipped += int(differs(old.rows(some[kept]), new.rows(places[kept])).sum())
    return common, flipped


def compare_scores(old: Predictions, new: Predictions) -> dict[str, Any] | None:
    """The distribution of one number for each node. None where the two have no such number."""
    if old.manifest.task != new.manifest.task:
        return None
    positive = new.manifest.positive
    if old.manifest.task == "regression":
        of, scores = "value", [one.sample[:, 0] for one in (old, new)]
    elif positive in old.manifest.classes:
        of = f"probability of {positive}"
        scores = [one.sample[:, one.manifest.classes.index(str(positive))] for one in (old, new)]
    else:
        of, scores = "greatest probability", [one.sample.max(1) for one in (old, new)]
    before, after = (
        {"mean": float(one.mean()), "quantiles": np.quantile(one, np.arange(11) / 10).tolist()}
        for one in scores
    )
    drift = stability_index(*decile_shares(*scores))
    return {"of": of, "drift": drift, "old": before, "new": after}


def compare_labels(old: Predictions, new: Predictions) -> list[dict[str, Any]]:
    """The share of the nodes that get each label, most frequent first."""
    before, after = (_label_shares(one) for one in (old, new))
    return [
        {"label": label, "old": before.get(label, 0.0), "new": after.get(label, 0.0)}
        for label, _ in (Counter(before) + Counter(after)).most_common(_MOST_LABELS)
    ]


def _rows_to_compare(old: Array, new: Array) -> Rows | range:
    """Where both lie on one base, a row that neither has patched is the same node, unchanged."""
    patched = [one for one in (old, new) if isinstance(one, PatchedArray)]
    bases = {one.base.key if isinstance(one, PatchedArray) else one.key for one in (old, new)}
    if len(bases) > 1:
        return range(old.shape[0])
    cut_off = np.arange(new.shape[0], old.shape[0])
    rows = np.unique(np.concatenate([cut_off, *(one.rows for one in patched)]))
    return np.asarray(rows[rows < old.shape[0]])


def _label_shares(version: Predictions) -> dict[str, float]:
    if version.manifest.task == "regression":
        return {}
    shares = _given(version.manifest, version.sample).mean(0)
    return dict(zip(version.manifest.classes, shares.tolist(), strict=True))


def _given(manifest: ModelManifest, values: Values) -> Mask:
    """For each row, which of the classes it is given."""
    decided = decoder_of(manifest).decided(values)
    return decided if decided.ndim == 2 else decided[:, None] == np.arange(values.shape[1])


def _flip_test(old: Predictions, new: Predictions) -> Callable[[Values, Values], Mask]:
    """What tells, from a row of each version for some nodes, whose answers differ."""
    first, second = old.manifest, new.manifest
    places = {name: place for place, name in enumerate(second.classes)}
    renamed = np.array([places.get(name, -1) for name in first.classes])
    same_width = len(first.classes) == len(second.classes)

    def of_classes(before: Values, after: Values) -> Mask:
        was, now = decoder_of(first).decided(before), decoder_of(second).decided(after)
        return np.asarray(renamed[was] != now)

    def of_label_sets(before: Values, after: Values) -> Mask:
        was, now = _given(first, before), _given(second, after)
        both = (was[:, renamed >= 0] & now[:, renamed[renamed >= 0]]).sum(1)
        return np.asarray((both != was.sum(1)) | (both != now.sum(1)))

    def of_values(before: Values, after: Values) -> Mask:
        return np.asarray((np.abs(after - before) > deviations / 2).any(1))

    if first.task != second.task or (first.task == "regression" and not same_width):
        return lambda before, after: np.ones(len(before), np.bool_)
    deviations = old.sample.std(0, dtype=np.float64)
    tests = {"classification": of_classes, "multilabel": of_label_sets, "regression": of_values}
    return tests[first.task]
