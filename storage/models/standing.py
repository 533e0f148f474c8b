"""Where each version of a model stands now. Its manifest says only how it was published."""

from collections.abc import Sequence
from typing import Literal

from hopline.storage.manifests import ModelManifest
from hopline.storage.models.history import ModelVersions

Standing = Literal["live", "replaced", "rolled back", "held back", "not live"]


def standings(
    models: ModelVersions, versions: Sequence[ModelManifest], live: int | None
) -> list[Standing]:
    """Of some versions of one model. One that has been served is no longer held back."""
    unsure = [one for one in versions if not one.live and one.version != live]
    chosen = models.live_since(unsure[0].name, min(x.version for x in unsure)) if unsure else set()

    def standing(one: ModelManifest) -> Standing:
        if one.version == live:
            return "live"
        if one.live or one.version in chosen:
            return "rolled back" if one.version > (live or 0) else "replaced"
        return "held back" if one.held_back else "not live"

    return [*map(standing, versions)]
