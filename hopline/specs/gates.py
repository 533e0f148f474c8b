"""The requests that publish a version of a model, and the limits that may hold it back."""

from pydantic import Field

from hopline.specs.request import BaseRequest


class PublishingRequest(BaseRequest):
    """A version that fails a gate is stored, and not served."""

    live: bool = True
    """Serve the new version at once."""
    gates: bool = True
    """Hold the version back if its new rows are broken, its tables shrink, its answers flip, its
    score is worse or its task is another. --no-gates leaves only the limits that are given."""
    max_flips: float | None = Field(default=None, ge=0, le=1)
    """Hold the version back if the predictions of more than this share of the nodes flip.
    Default: 0.2 beyond noise, where the weights are the same."""
    max_drift: float | None = Field(default=None, ge=0)
    """Hold the version back if a column's population stability index passes this. 0.25 is a
    usual limit."""
    max_shrink: float | None = Field(default=None, ge=0, le=1)
    """Hold the version back if the number of nodes, or of edges, falls by more than this share.
    So it is for a table's rows. Default: 0.2."""
    min_score: float | None = None
    """Hold the version back if its score on the validation split is below this."""
