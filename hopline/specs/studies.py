"""The requests that study a graph, and publish no model."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from hopline.specs.base import Spec
from hopline.specs.model import ModelName, ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.request import GraphRequest, option_name

MAX_SWEPT_HOPS = 16


class _Study(GraphRequest):
    propagation: PropagationSpec = PropagationSpec()
    model: ModelSpec = ModelSpec()

    @model_validator(mode="after")
    def _refuse_what_it_sets(self) -> Self:
        groups: list[Spec] = [self.propagation, self.model]
        for group in groups:
            for field in sorted(self.withheld & group.model_dump(exclude_defaults=True).keys()):
                flag = option_name(type(group), field).replace("_", "-")
                raise ValueError(f"{self.kind} has no use for --{flag}. Leave it out.")
        return self


class CompareRequest(_Study):
    """Train several models on a graph, and set their quality, time and memory side by side."""

    withheld = frozenset({"type", "name", "refit"})

    kind: Literal["compare"] = "compare"
    models: list[ModelName] = []
    """The types to train, with commas between, or all. Default: linear, mlp, sgc, ssgc, sign, gcn
    and sampled-gcn."""
    repeats: int = Field(default=1, ge=1, le=100)
    """How often each is trained, with seeds from --seed up."""

    @field_validator("models", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        texts = [given] if isinstance(given, str) else given
        if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
            return given
        names = [name.strip() for text in texts for name in text.split(",")]
        each = (get_args(ModelName) if name == "all" else [name] for name in names)
        return list(dict.fromkeys(name for some in each for name in some))


class AnalyzeRequest(_Study):
    """Measure a graph's homophily and spectrum, and the quality that each hop count gives."""

    withheld = frozenset(
        {"hops", "filter", "alpha", "type", "name", "correct_and_smooth", "time_budget", "hidden"}
        | {"dropout", "patience", "batch_size", "fanout", "samples", "heads", "aggregator", "refit"}
    )

    kind: Literal["analyze"] = "analyze"
    max_hops: int = Field(default=5, ge=0, le=MAX_SWEPT_HOPS)
    """SGC is fitted at each hop count from 0 to this."""
