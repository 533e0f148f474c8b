"""Answering from the stored lists alone, which needs neither the graph nor its kind."""

from hopline.errors import InputError
from hopline.specs.answering import ListSpec
from hopline.workers.inference.lookups import Lookup
from hopline.workers.models.predictions.lists import MAX_LISTED, ListPredictions
from hopline.workers.models.ranking.lists import LENGTH

_QUICK_ITEMS = 20_000


def lists_of(lookup: Lookup) -> ListPredictions:
    if not isinstance(lookup.predictions, ListPredictions):
        raise InputError(
            f"The model {lookup.manifest.name!r} has no lists, as its task is "
            f"{lookup.manifest.task}. Use hopline predict, or train with --task recommend."
        )
    return lookup.predictions


def check_size(nodes: int, spec: ListSpec) -> None:
    if nodes * spec.count > MAX_LISTED:
        raise InputError(
            f"{nodes:,} lists of {spec.count:,} are more than {MAX_LISTED:,} items. Ask for fewer "
            "at a time, or export them with hopline recommend --out."
        )


def is_quick(nodes: int, spec: ListSpec) -> bool:
    """Whether the stored lists take no longer than a large batch of ordinary lookups."""
    named = len(spec.exclude) + len(spec.only or ())
    return nodes * (spec.count + (LENGTH + named if named else 0)) <= _QUICK_ITEMS


def stored_as_json(lookup: Lookup, nodes: list[str], spec: ListSpec) -> bytes | None:
    """None if a list has to be computed."""
    lists, rows, found = lists_of(lookup), lookup.ids.find_text(nodes).tolist(), []
    check_size(len(nodes), spec)
    choice = lists.choice(spec)
    for row in rows:
        if (ranked := lists.stored(row, choice)) is None:
            return None
        found.append(ranked)
    return lists.lists_as_json(nodes, found, (row < 0 for row in rows))
