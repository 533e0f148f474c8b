"""Under `train --like`, `--val-from` and `--test-from` move on as far as the labels have."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np

from hopline.storage.graphs.graph import UNLABELLED, Graph, split_sizes
from hopline.storage.models.model import Model
from hopline.storage.models.training import DatePair, SplitDates
from hopline.storage.store import Store
from hopline.workers.ingest.outline import days_of, outline_of
from hopline.workers.models.stage import training_graph


def split_dates_of(graph: Graph) -> SplitDates | None:
    """None unless its split follows from dates that were given."""
    if graph.manifest.moved_split:
        return graph.manifest.moved_split
    if not any(dates := _dates(graph)) or (last := _last_labelled_day(graph)) is None:
        return None
    return SplitDates(given=dates, last_labelled_day=last, used=dates)


def moved_on(store: Store, graph: Graph, like: Model) -> Graph:
    """A graph that has been given other dates than those of `like` keeps them."""
    if not any(_dates(graph)) or (last := _last_labelled_day(graph)) is None:
        return graph
    before = like.manifest.training.split_dates or split_dates_of(training_graph(store, like))
    if not before or _dates(graph) not in (before.given, before.used):
        return graph
    step = timedelta(max(last - before.last_labelled_day, 0))
    used = tuple(day and day + step for day in before.given)
    return with_split_dates(graph, before.model_copy(update={"used": used}))


def with_split_dates(graph: Graph, dates: SplitDates | None) -> Graph:
    """Its stored split stays as it is. A model has this manifest, and its updates these dates."""
    if dates is None:
        return graph
    manifest, (val, test) = graph.manifest, (day and day.isoformat() for day in dates.used)
    own = {"options": manifest.options | {"val_from": val, "test_from": test}, "moved_split": dates}
    outline = outline_of(replace(graph, manifest=manifest.model_copy(update=own)))
    report = manifest.report | {"split": split_sizes((outline.groups or outline).split)}
    return replace(graph, manifest=manifest.model_copy(update=own | {"report": report}))


def _dates(graph: Graph) -> DatePair:
    val, test = (graph.manifest.options.get(name) for name in ("val_from", "test_from"))
    return date.fromisoformat(val) if val else None, date.fromisoformat(test) if test else None


def _last_labelled_day(graph: Graph) -> int | None:
    if (days := days_of(graph)) is None:
        return None
    days = days[(graph.labels() != UNLABELLED) & ~np.isnan(days)]
    return int(np.floor(days.max())) if len(days) else None
