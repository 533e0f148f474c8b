"""How graphs, feature sets and models appear in results and in the API's answers."""

from typing import Any

from hopline.storage.graphs.feature_sets import FeatureSet
from hopline.storage.manifests import GraphManifest, ModelManifest

# The rest of a manifest tells where and how things are stored, which is no part of the API.
_COMMON = {"name", "version", "created", "job", "nodes", "options"}
_GRAPH = _COMMON | {"edges", "features", "directed", "weighted", "report"}
_MODEL = _COMMON | {"type", "task", "graph", "graph_version", "classes", "propagation"}
_OUTCOME = {"training", "metrics", "metric", "temperature", "threshold", "grouped"}
_DECISIONS = {"positive", "warnings", "checks", "parent", "previous", "update_of"}


def graph_summary(manifest: GraphManifest) -> dict[str, Any]:
    return manifest.model_dump(mode="json", include=_GRAPH)


def model_summary(manifest: ModelManifest) -> dict[str, Any]:
    summary = manifest.model_dump(mode="json", include=_MODEL | _OUTCOME | _DECISIONS)
    if baselines := summary["metrics"].get("test", {}).pop("baselines", None):
        summary["metrics"]["baselines"] = baselines
    if manifest.lists:
        summary["items"] = manifest.lists.items
    if question := manifest.input.question:
        summary["question"] = question.summary()
        summary["outcomes"] = [outcome.model_dump() for outcome in manifest.outcomes]
    return summary | {"held_back": manifest.held_back}


def feature_set_summary(feature_set: FeatureSet) -> dict[str, Any]:
    fields = {"key", "created", "columns", "propagation"}
    summary = feature_set.manifest.model_dump(mode="json", include=fields)
    if feature_set.scales_url:
        summary["scales_url"] = feature_set.scales_url
    return summary | {"url": feature_set.url, "ids_url": feature_set.ids_url}
