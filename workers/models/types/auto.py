"""`--model auto`: try several models on precomputed features, and keep the best."""

from hopline.errors import InputError
from hopline.workers.models.model_type import TrainingConfig
from hopline.workers.models.types.linear import Linear


class Auto(Linear):
    """Its minimum memory is that of its first candidate, a linear head."""

    defaults = {"time_budget": 600, "l2": None, "unit_rows": None}
    searches = True

    def check(self, config: TrainingConfig) -> None:
        for option in sorted({"filter", "hops"} & config.propagation.model_fields_set):
            raise InputError(f"auto chooses --{option}. Leave it out, or name another --model.")
