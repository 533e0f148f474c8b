"""Query parameters that are slips for real ones. Ignoring `verison=1` would answer wrongly."""

from difflib import get_close_matches

from fastapi import Request

from hopline.errors import InputError

_LONGEST = 40


async def refuse_misspelt_parameters(request: Request) -> None:
    """A name that is like none of the route's stays ignored, as a cache's or a tracker's is."""
    known = [
        name
        for field in request.scope["route"].dependant.query_params
        # Several parameters may be declared as one model.
        for name in getattr(field.field_info.annotation, "model_fields", [field.alias])
    ]
    for name in request.query_params.keys() - known:
        if len(name) <= _LONGEST and (meant := _meant(name.casefold(), known)):
            raise InputError(f"There is no parameter {name!r}. Did you mean {meant!r}?")


def _meant(name: str, known: list[str]) -> str | None:
    swapped = (one for one in known if sorted(one) == sorted(name) and one[0] == name[0])
    return next(iter(get_close_matches(name, known, 1, 0.79)), None) or next(swapped, None)
