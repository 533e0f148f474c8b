"""Stored trees: LightGBM's text, and the logits and Shapley values that it gives a row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hopline._arrays import Float32s, Floats
from hopline.workers.models.fitting import Weights
from hopline.workers.models.trees.start import Start
from hopline.workers.runtime.libraries import LIGHTGBM

if TYPE_CHECKING:
    from lightgbm import Booster


def as_weights(texts: Sequence[str], link: Floats | None, starts: Sequence[Start]) -> Weights:
    """The bytes of each booster's text, named `trees0`, `trees1` and so on."""
    weights: Weights = {f"start{place}": start.table for place, start in enumerate(starts)}
    if link is not None:
        weights["link"] = link.astype(np.float32)
    for place, text in enumerate(texts):
        weights[f"trees{place}"] = np.frombuffer(text.encode(), np.uint8)
    return weights


@dataclass(frozen=True)
class Forest:
    """One booster for all classes, or one for each label or number that is predicted."""

    boosters: list[Booster]
    outputs: int
    temperature: float = 1.0
    offsets: Sequence[float] = ()
    link: Floats | None = None
    """As `Task.exponential_link` gives it."""
    starts: Sequence[Start] = ()
    """One for each booster, or none."""
    why_not_explainable = None

    @classmethod
    def load(
        cls, weights: Weights, outputs: int, temperature: float = 1.0, offsets: Sequence[float] = ()
    ) -> Self:
        LIGHTGBM.load()
        from lightgbm import Booster

        count = sum(name.startswith("trees") for name in weights)
        texts = (weights[f"trees{place}"].tobytes().decode() for place in range(count))
        boosters = [Booster(model_str=text) for text in texts]
        starts = [Start(weights[f"start{at}"]) for at in range(count) if "start0" in weights]
        return cls(boosters, outputs, temperature, offsets, weights.get("link"), starts)

    def logits(self, rows: Floats) -> Float32s:
        if not len(rows):
            return np.empty((0, self.outputs), np.float32)
        scores = np.hstack([_predict(booster, rows, raw_score=True) for booster in self.boosters])
        for place, start in enumerate(self.starts):
            scores[:, place] += start.scores(rows)
        if self.link is not None:
            scores = np.exp(scores) * self.link[0] + self.link[1]
        logits = self._by_output(scores) / self.temperature + np.array(self.offsets or 0)
        return np.asarray(logits, np.float32)

    def contributions(self, row: Floats, output: int) -> tuple[Floats, float]:
        """Exact Shapley values. The bias is the mean logit of the training rows.

        Under a link they are of the logarithm, and are stretched alike to add up to the logit.
        """
        alone = len(self.boosters) > 1
        booster = self.boosters[output if alone else 0]
        values = _predict(booster, row.reshape(1, -1), pred_contrib=True).reshape(-1, row.size + 1)
        own = values[0] if alone else self._by_output(values.T)[:, output]
        if self.link is not None:
            own = self._through_link(row[None], output, own, *self.link[:, output])
        own = own / self.temperature
        return own[:-1], float(own[-1]) + (self.offsets[output] if self.offsets else 0)

    def _through_link(
        self, row: Floats, output: int, own: Floats, factor: float, shift: float
    ) -> Floats:
        terms, bias, score = own[:-1], own[-1], own.sum()
        for start in self.starts[output : output + 1]:
            terms, bias = terms + start.terms(row)[0], bias + start.bias
            score += start.scores(row)[0]
        usual, found = factor * np.exp([bias, score])
        return np.append(terms * (found - usual) / (terms.sum() or 1), usual + shift)

    def _by_output(self, scores: Floats) -> Floats:
        """Two classes have one score, the log odds, which is shared between their logits."""
        return scores if scores.shape[1] == self.outputs else scores * np.array([-0.5, 0.5])


def _predict(booster: Booster, rows: Floats, **options: Any) -> Floats:
    # The trees were fitted to float32, and a value with more digits may lie beyond a split.
    found = booster.predict(np.asarray(rows, np.float32), num_threads=1, verbosity=-1, **options)
    return np.asarray(found).reshape(len(rows), -1)
