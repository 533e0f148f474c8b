"""Models, their versions, and the choice of the one that is served."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from hopline.errors import DamagedStoreError, NotFoundError
from hopline.service.backend import WithBackend, backend_of
from hopline.service.http.bodies import JsonRoute
from hopline.service.routes import examples
from hopline.specs.base import Spec
from hopline.specs.requests import TrainRequest
from hopline.storage.damage import Damage
from hopline.storage.maintenance import upkeep
from hopline.storage.models.standing import standings
from hopline.storage.summaries import model_summary
from hopline.workers.commands.reused_options import options_like

router = APIRouter(prefix="/v1/models", tags=["models"], route_class=JsonRoute)


class LiveVersion(Spec):
    version: int = Field(ge=1, strict=True)


@router.get("")
def list_models(backend: WithBackend) -> dict[str, Any]:
    """The live version of each model. `damage` names those that can't be read.

    `newest` has the number and the standing of the newest version.
    """
    damage, stored = Damage(), backend.store.models
    models = upkeep.list_models(backend.store, damage)
    for model in models:
        number, standing = max(model["versions"], default=None), "live"
        with suppress(NotFoundError, DamagedStoreError):
            if number != model["live"]:
                [standing] = standings(stored, [stored.get(model["name"], number)], model["live"])
            model["newest"] = {"version": number, "standing": standing}
    return {"models": models, "damage": damage.found}


@router.get("/{name}")
def get_model(name: str, backend: WithBackend, version: int | None = None) -> dict[str, Any]:
    """One version, by default the live one, and under `versions` all that can be read.

    `requested` has the options that would train it again, as a job's body has them. Each of
    `versions` has a `standing`: live, replaced, rolled back, held back or not live.
    """
    damage = Damage()
    versions = backend.store.models.history(name, damage)
    shown, live = upkeep.shown_model(backend.store, name, damage, version)
    stand = standings(backend.store.models, versions, live)
    listed = [model_summary(x) | {"standing": own} for x, own in zip(versions, stand, strict=True)]
    again = options_like(TrainRequest(name=shown.graph), shown)
    return model_summary(shown) | {
        "requested": again.model_dump(mode="json", include={*again.groups()}, exclude_unset=True),
        "graph_options": shown.input.options,
        "live": live,
        "versions": listed,
        "damage": damage.found,
    }


@router.get("/{name}/live")
def get_live(name: str, backend: WithBackend) -> dict[str, Any]:
    """The version that is served, if any is, and the newest. This is cheap enough to poll."""
    state = backend.store.models.state(name)
    newest = max(state.versions, default=0) or backend.store.models.get(name).version
    return {"model": name, "version": state.known_live(), "newest": newest}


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


@router.get("/{name}/diff")
async def diff(
    request: Request,
    name: str,
    old: Annotated[int | None, Query(description="Default: the one live before `new`.")] = None,
    new: Annotated[int | None, Query(description="Default: the newest.")] = None,
) -> dict[str, Any]:
    """The nodes and edges that came and went, each column's drift, and the flipped predictions."""
    from hopline.workers.commands.diff import diff

    backend = backend_of(request)
    return await backend.pools.reports.run(request, lambda: diff(backend.store, name, old, new))
