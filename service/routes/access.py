"""What the caller may do, so that a client offers no action that would be refused."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict

from hopline.service.backend import backend_of

router = APIRouter(prefix="/v1/access", tags=["access"])


class Access(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)

    write: bool
    """Whether it may upload, submit and cancel jobs, and choose the live version."""
    reason: str | None
    """Why it may not."""


@router.get("")
async def get_access(request: Request) -> Access:
    """What the token of this request may do. Any valid token may read and predict."""
    reason = backend_of(request).gate.why_not_write(request.scope)
    return Access(write=reason is None, reason=reason)
