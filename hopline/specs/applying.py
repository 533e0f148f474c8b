"""The request that scores a newer graph with a stored model."""

from typing import Literal

from pydantic import Field

from hopline.specs.base import Name
from hopline.specs.gates import PublishingRequest
from hopline.specs.graph import GraphSpec


class ApplyRequest(PublishingRequest):
    """Score a newer graph with a model's encoders and weights, as a new version."""

    kind: Literal["apply"] = "apply"
    name: Name
    """The model's name."""
    graph: GraphSpec
    version: int | None = Field(default=None, ge=1)
    """The version whose weights are used. Default: the live one."""
