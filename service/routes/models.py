"""Models, their versions, and the choice of the one that is served."""

from typing import Annotated, Any

from fastapi import APIRouter, Body
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from hopline.service.backend import WithBackend
from hopline.service.bodies import JsonRoute
from hopline.service.routes import examples
from hopline.specs.base import Spec
from hopline.storage import upkeep
from hopline.storage.damage import Damage
from hopline.storage.summaries import model_summary

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=JsonRoute)


class LiveVersion(Spec):
    version: int = Field(ge=1, strict=True)


@router.get("")
def list_models(backend: WithBackend) -> dict[str, Any]:
    """The live version of each model. `damage` names those that can't be read."""
    damage = Damage()
    return {"models": upkeep.list_models(backend.store, damage), "damage": damage.found}


@router.get("/{name}")
def get_model(name: str, backend: WithBackend, version: int | None = None) -> dict[str, Any]:
    """One version, by default the live one, and under `versions` all that can be read."""
    damage = Damage()
    versions = backend.store.models.history(name, damage)
    shown, live = upkeep.shown_model(backend.store, name, damage, version)
    listed = [*map(model_summary, versions)]
    return model_summary(shown) | {"live": live, "versions": listed, "damage": damage.found}


@router.put("/{name}/live")
async def choose_live(
    name: str,
    body: Annotated[LiveVersion, Body(openapi_examples=examples.LIVE_VERSIONS)],
    backend: WithBackend,
) -> dict[str, Any]:
    """Serve this version, until another is chosen or a newer one is published as live."""
    answer = await run_in_threadpool(upkeep.choose_live, backend.store, name, body.version)
    backend.served.note_choice(name)
    return answer
