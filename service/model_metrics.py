"""For Prometheus: how old each model's live version is, and which gates its newest one failed."""

import logging
from datetime import UTC, datetime

from prometheus_client.core import GaugeMetricFamily, Metric

from hopline.errors import HoplineError
from hopline.storage.store import Store

log = logging.getLogger(__name__)


def model_metrics(store: Store) -> list[Metric]:
    """A model that can't be read is left out, so that the other figures still arrive."""

    def gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
        return GaugeMetricFamily(f"hopline_model_{name}", meaning, labels=["model", *labels])

    live = gauge("live_version", "The version that is served.")
    age = gauge("live_age_seconds", "The time since the version that is served was made.")
    held = gauge("held_back", "Whether the newest version is not the one that is served.")
    failed = gauge("check_failed", "Whether the newest version is held back by this gate.", "check")
    for name in store.models.names():
        try:
            newest = store.models.get(name)
            served = store.models.get(name, store.live_version(name))
        except (HoplineError, OSError) as error:
            log.warning("Can't read the model %s for /metrics: %s", name, error)
            continue
        waiting = newest.version != served.version
        live.add_metric([name], served.version)
        age.add_metric([name], (datetime.now(UTC) - served.created).total_seconds())
        held.add_metric([name], waiting)
        for check in newest.checks:
            failed.add_metric([name, check.name], waiting and not check.passed)
    return [live, age, held, failed]
