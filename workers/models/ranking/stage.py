"""Training a ranking: choose the mix, teach the trees, measure, and store every list."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from threadpoolctl import threadpool_limits

from hopline._arrays import Int32s
from hopline.storage.arrays.chunked import loading_once
from hopline.workers.models.ranking import memory
from hopline.workers.models.ranking.boosting import (
    ENOUGH_HITS,
    Examples,
    count_hits,
    gather_examples,
    teach,
    teach_again,
)
from hopline.workers.models.ranking.building import build_filters
from hopline.workers.models.ranking.content import save_content
from hopline.workers.models.ranking.edges import StoredEdges
from hopline.workers.models.ranking.lists import StoredLists
from hopline.workers.models.ranking.metrics import figures_of, measured_sources
from hopline.workers.models.ranking.mixing import Pools, choose_mix, first_weights, gather_pools
from hopline.workers.models.ranking.ranker import read_recipe, save_recipe, served_scorer
from hopline.workers.models.ranking.records import Figures, Mix, Options, Recipe, Report
from hopline.workers.models.ranking.schedule import Period, Schedule, schedule_of, served_period
from hopline.workers.models.ranking.scorer import CANDIDATES, StoredScorer
from hopline.workers.models.ranking.signals import POOL
from hopline.workers.models.ranking.tasks import MODEL, measure, over_sources, save_lists
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.libraries import LIGHTGBM

JUDGES = 5000
"""The most sources of the validation split that are measured. The others teach the trees."""
_MOST_TAUGHT = 50_000
"""The most sources of one period that the trees are taught on."""
_STEP = 4096
"""The sources whose examples are gathered before their size is looked at."""


@dataclass(frozen=True)
class _Lesson:
    """A period's filters, and some of its sources that have a true target, in a random order."""

    period: Period
    scorer: StoredScorer
    sources: Int32s

    def scoring(self, recipe: Recipe) -> StoredScorer:
        return replace(self.scorer, recipe=recipe)


def fit(
    context: Context,
    edges: StoredEdges,
    options: Options,
    prefix: str,
    schedule: Schedule | None = None,
) -> Report:
    """Store a ranker and its lists under `prefix`."""
    width = edges.features.shape[1] if edges.features else 0
    least = memory.minimum_bytes(edges.sources, edges.targets, edges.entries, width, options)
    context.budget.require(least, "train this ranking")
    context = context.holding(LIGHTGBM.loaded_bytes if options.trees else 0)
    with _working(context, edges):
        schedule = schedule or schedule_of(edges.open(), options)
        recipe = Recipe(options=options, horizon=schedule.horizon)
        served = _build(context, served_scorer(edges, prefix, recipe), schedule.served)
        held = context.holding(memory.learning(edges.sources, edges.targets, options.trees))
        with ExitStack() as stack:
            course = _Course(held, served, schedule, stack)
            recipe = recipe.model_copy(update={"mix": course.choose_mix()})
            val = alone = _measure(held, course.judges, recipe)
            if options.trees and (taught := course.teach(recipe)):
                recipe, val = taught
        save_recipe(context.store.files, prefix, recipe)
        served = replace(served, recipe=recipe)
        lists = save_lists(context, served, schedule.served, prefix)
        test = _measure_test(context, served, schedule, lists)
    splits = {name: found for name, found in (("val", val), ("test", test)) if found}
    return Report(
        metrics={name: found[MODEL] for name, found in splits.items()},
        baselines={
            name: {rule: figures for rule, figures in found.items() if rule != MODEL}
            for name, found in splits.items()
        },
        filters_alone=alone.get(MODEL),
        mix=recipe.mix.weights,
        trees=len(recipe.trees.trees) if recipe.trees else 0,
    )


def refresh(
    context: Context,
    edges: StoredEdges,
    earlier_prefix: str,
    prefix: str,
    served: Period | None = None,
) -> None:
    """Store new filters and lists, with the mix and the trees of an earlier ranker."""
    recipe = read_recipe(context.store.files, earlier_prefix)
    served = served or served_period(recipe.options)
    with _working(context, edges):
        scorer = _build(context, served_scorer(edges, prefix, recipe), served)
        save_recipe(context.store.files, prefix, recipe)
        save_lists(context, scorer, served, prefix)


@contextmanager
def _working(context: Context, edges: StoredEdges) -> Iterator[None]:
    """More threads in BLAS would add in another order, and so give other lists."""
    with loading_once(context.store.files, [edges.prefix]), threadpool_limits(1, "blas"):
        yield


def _build(context: Context, scorer: StoredScorer, period: Period) -> StoredScorer:
    """Store the filters at that address. Content that lies elsewhere is there already."""
    edges, prefix, seed = scorer.edges, scorer.filters, scorer.recipe.options.seed
    build_filters(context, edges.open(), period, scorer.recipe.horizon, prefix, seed)
    if edges.features and scorer.content and scorer.content.startswith(prefix):
        smoothing = prefix if edges.one_graph else None
        save_content(context, edges.features, scorer.content, smoothing, seed)
    return scorer


def _prepare(context: Context, served: StoredScorer, period: Period, stack: ExitStack) -> _Lesson:
    """A period's filters, which last as long as the stack."""
    edges, options = served.edges, served.recipe.options
    sources = measured_sources(edges.open(), period, options.repeats)
    scratch = stack.enter_context(context.store.scratch())
    smoothed = edges.one_graph and served.content
    content = f"{scratch}/content" if smoothed else served.content
    scorer = replace(served, filters=scratch, content=content)
    if len(sources):
        _build(context, scorer, period)
    return _Lesson(period, scorer, np.random.default_rng(options.seed).permutation(sources))


class _Course:
    """The periods that a recipe is learnt on. A period's filters are made when first needed."""

    def __init__(
        self, context: Context, served: StoredScorer, schedule: Schedule, stack: ExitStack
    ) -> None:
        self._context, self._served, self._schedule, self._stack = context, served, schedule, stack
        val = [_prepare(context, served, period, stack) for period in schedule.val]
        each = JUDGES // max(len(val), 1)
        self.judges = [replace(one, sources=one.sources[:each]) for one in val]
        self._teaching = [replace(one, sources=one.sources[each:]) for one in val]

    def choose_mix(self) -> Mix:
        served, pools = self._served, list[Pools]()
        weights = first_weights(served.edges, served.recipe.options.repeats)
        room = memory.MIX_VALUES // (POOL * (len(weights) + 1))
        for lesson in chain(self.judges, self._lessons()):
            sources = lesson.sources[:room]
            work = gather_pools, lesson.scorer, lesson.period, sources
            pools += over_sources(self._context, "Choosing the mix", *work)
            if (room := room - len(sources)) <= 0:
                break
        return choose_mix(pools, weights)

    def teach(self, recipe: Recipe) -> tuple[Recipe, dict[str, Figures]] | None:
        """The recipe with trees and its figures on validation, if it is the better for them."""
        context, seed = self._context, recipe.options.seed
        judges = self._examples(self.judges, recipe, thin=False)
        taught = self._examples(self._lessons(), recipe, thin=True) if count_hits(judges) else []
        trees = teach(context, taught, judges, seed)
        if trees is None:
            return None
        recipe = recipe.model_copy(update={"trees": trees})
        figures = _measure(context, self.judges, recipe)
        if self._served.edges.timed:  # the latest period is the most like what is to come
            taught += [some.thinned() for some in judges]
            trees = teach_again(context, taught, len(trees.trees), seed)
            recipe = recipe.model_copy(update={"trees": trees})
        return recipe, figures

    def _lessons(self) -> Iterator[_Lesson]:
        first = len(self.judges)
        for place in range(first + len(self._schedule.teaching)):
            if place == len(self._teaching):
                period = self._schedule.teaching[place - first]
                self._teaching.append(_prepare(self._context, self._served, period, self._stack))
            yield self._teaching[place]

    def _examples(self, lessons: Iterable[_Lesson], recipe: Recipe, thin: bool) -> list[Examples]:
        """Those of the first sources, as many as are of use and have room."""
        found, room = list[Examples](), memory.TREE_VALUES // (1 if thin else 2)
        for lesson in lessons:
            start, extra = 0, lesson.period.extra.shape[1] if lesson.period.extra else 0
            work = partial(gather_examples, thin=thin), lesson.scoring(recipe), lesson.period
            while start < len(lesson.sources):
                each = CANDIDATES * (memory.SIGNALS + extra) // (2 if thin else 1)
                step = min(room // each, _STEP)
                if step < 2 * memory.BATCH:
                    return found
                sources = lesson.sources[start : start + step]
                more = over_sources(self._context, "Gathering examples", *work, sources)
                found, start = found + more, start + step
                room -= sum(some.rows.size for some in more)
                if count_hits(found) >= 3 * ENOUGH_HITS or start >= _MOST_TAUGHT:
                    return found
            if thin and count_hits(found) >= ENOUGH_HITS:
                break
        return found


def _measure(
    context: Context, lessons: list[_Lesson], recipe: Recipe, lists: StoredLists | None = None
) -> dict[str, Figures]:
    """The figures of the model and of its baselines, or none if there is nothing to measure."""
    tallies = []
    for lesson in lessons:
        work = partial(measure, lists=lists), lesson.scoring(recipe), lesson.period
        tallies += over_sources(context, "Measuring", *work, np.sort(lesson.sources))
    names = tallies[0] if tallies else ()
    return {name: figures_of(some[name] for some in tallies) for name in names}


def _measure_test(
    context: Context, served: StoredScorer, schedule: Schedule, lists: StoredLists
) -> dict[str, Figures]:
    last, recipe = schedule.served, served.recipe
    seen = [(one.known, one.now, one.extra) for one in schedule.test]
    if seen == [(last.known, last.now, last.extra)]:
        sources = measured_sources(served.edges.open(), schedule.test[0], recipe.options.repeats)
        return _measure(context, [_Lesson(schedule.test[0], served, sources)], recipe, lists)
    with ExitStack() as stack:
        lessons = [_prepare(context, served, period, stack) for period in schedule.test]
        return _measure(context, lessons, recipe)
