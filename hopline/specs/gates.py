"""The requests that publish a version of a model, and the limits that may hold it back."""

from pydantic import Field

from hopline.specs.request import BaseRequest


class PublishingRequest(BaseRequest):
    """A version that fails a gate is stored, and not served."""

    live: bool = True
    """Serve the new version at once."""
    max_flips: float | None = Field(default=None, ge=0, le=1)
    """Hold the version back if the predictions of more than this share of the nodes flip."""
    max_drift: float | None = Field(default=None, ge=0)
    """Hold the version back if a column's population stability index passes this. 0.25 is a
    usual limit."""
    max_shrink: float | None = Field(default=None, ge=0, le=1)
    """Hold the version back if the number of nodes, or of edges, falls by more than this share."""
    min_score: float | None = None
    """Hold the version back if its score on the validation split is below this."""
