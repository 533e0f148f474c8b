"""The check `worse`, for lists. Served lists have seen every edge, so the records are compared."""

import math

from hopline.storage.manifests import Check, ModelManifest

_LEAST_SOURCES = 20
_OTHER_EDGES = 0.2
"""On other validation edges, such as a later week's, the score may fall by this share."""


def check_worse_lists(old: ModelManifest, new: ModelManifest) -> Check:
    before, after, metric = old.metrics.get("val"), new.metrics.get("val"), new.metric
    comparable = old.options["repeats_allowed"] == new.options["repeats_allowed"]
    if not (before and after and comparable) or min(before.nodes, after.nodes) < _LEAST_SOURCES:
        detail = "The versions share too few validation edges to compare their scores."
        return Check(name="worse", value=None, limit=0, passed=True, detail=detail)
    was, now = before.figures[metric], after.figures[metric]
    limit = math.hypot(was - before.intervals[metric][0], after.intervals[metric][1] - now)
    if old.training.weights_of or old.input.digest != new.input.digest:
        limit = max(limit, _OTHER_EDGES * was)
    detail = (
        f"The {metric} is {now:.3f} on {after.nodes:,} validation sources; version {old.version} "
        f"has {was:.3f}."
    )
    fall = was - now
    return Check(name="worse", value=fall, limit=limit, passed=fall <= limit, detail=detail)
