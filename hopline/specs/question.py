"""A question about the entities of linked tables, which takes the place of a table of labels."""

from typing import Self

from pydantic import Field, model_validator

from hopline.specs.base import Spec
from hopline.specs.times import Duration


class QuestionSpec(Spec):
    """The question. Hopline makes the labels from it."""

    target: str | None = Field(default=None, min_length=1)
    """What to predict, as SQL over the horizon after each cutoff, as in "count(orders) = 0"."""
    among: str | None = Field(default=None, min_length=1)
    """Which entities it is asked of, as SQL over the past, as in "count(orders, 90d) > 0".
    Default: all that exist at the cutoff."""
    horizon: Duration | None = None
    """How far ahead the target looks, as in 30d."""
    every: Duration | None = None
    """The time between two cutoffs. Default: the horizon."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.target and not self.horizon:
            raise ValueError("Say how far ahead the target looks, as in --horizon 30d.")
        if not self.target and (self.among or self.horizon or self.every):
            raise ValueError('A question needs a target, as in --target "count(orders) = 0".')
        return self
