"""The nodes whose features are nearest to one node's, for a model that doesn't rank."""

from typing import Any

from hopline.errors import InputError
from hopline.storage.arrays.chunked import Array
from hopline.storage.graphs.feature_sets import FeatureSets, feature_set_key
from hopline.storage.models.model import Model
from hopline.workers.inference.kind import InferenceKind
from hopline.workers.inference.lookups import Lookup
from hopline.workers.models.ranking.nearest import nearest_rows
from hopline.workers.models.registry import stored_config


class NoFeatureSetError(InputError):
    """The version was scored without its feature set, which `propagate` can still compute."""


def similar_nodes(
    kind: InferenceKind, lookup: Lookup, model: Model, node: str, count: int
) -> dict[str, Any]:
    features, [row] = _features(kind, model), lookup.rows([node])
    rows, scores = nearest_rows(features, row, count)
    found = zip(lookup.ids.take(rows).to_pylist(), scores.tolist(), strict=True)
    return {
        "model": model.manifest.name,
        "version": model.manifest.version,
        "node": node,
        "similar": [{"id": id, "score": score} for id, score in found],
    }


def _features(kind: InferenceKind, model: Model) -> Array:
    """Those that the model reads: its feature set, or X if it has none."""
    manifest, graph = model.manifest, model.graph()
    if manifest.grouped or not kind.propagator:
        what = "groups" if manifest.grouped else kind.noun
        raise InputError(
            f"The model {manifest.name!r} is of {what}, which have no stored features to compare."
        )
    config = stored_config(kind, manifest)
    if not (manifest.feature_set or config.propagates):
        return config.model_type.raw_input(graph)
    recipe = kind.effective(config.propagation, graph.manifest).model_dump()
    key = manifest.feature_set or feature_set_key(graph.manifest.digest, recipe)
    if found := FeatureSets(model.files).find(key):
        return found.values()
    raise NoFeatureSetError(
        f"Version {manifest.version} of the model {manifest.name!r} was scored without storing its "
        f"features. Run hopline similar {manifest.name} NODE once, which computes them."
    )
