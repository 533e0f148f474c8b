"""`--model auto`: try several models on precomputed features, and keep the best."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hopline.errors import InputError
from hopline.workers.models.fitting import Fit
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.types.linear import Linear

if TYPE_CHECKING:
    from hopline.workers.models.learning import Learner


class Auto(Linear):
    """Its minimum memory is that of its first candidate, a linear head."""

    defaults = {"time_budget": 600, "l2": None, "unit_rows": None}
    chooses_features = True

    def check(self, config: TrainingConfig) -> None:
        for option in sorted({"filter", "hops"} & config.propagation.model_fields_set):
            raise InputError(f"auto chooses --{option}. Leave it out, or name another --model.")

    def choose(self, learner: Learner, config: TrainingConfig) -> tuple[TrainingConfig, Fit]:
        from hopline.workers.models.auto import search

        return search.choose(learner, config)
