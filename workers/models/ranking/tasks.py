"""Ranking many sources, as tasks that each take some of them."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from hopline._arrays import Int32s
from hopline.storage.arrays.chunked import save
from hopline.workers.models.ranking import memory
from hopline.workers.models.ranking.building import TASKS_A_THREAD
from hopline.workers.models.ranking.lists import LENGTH, StoredLists, create_lists
from hopline.workers.models.ranking.memory import BATCH
from hopline.workers.models.ranking.metrics import DEPTH, Tally, baseline_lists, truth_of
from hopline.workers.models.ranking.schedule import Period
from hopline.workers.models.ranking.scorer import StoredScorer
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import Need
from hopline.workers.sparse.threads import even_spans

T = TypeVar("T")

MODEL = "model"
"""The tally of the lists themselves, beside those of the baselines."""
_LEAST_BATCHES = 8
"""With fewer in a task, opening the filters would take longer than using them."""


def over_sources(
    context: Context,
    stage: str,
    work: Callable[[StoredScorer, Period, Int32s], list[T]],
    scorer: StoredScorer,
    period: Period,
    sources: Int32s,
) -> list[T]:
    """What `work` gives, in order. Tasks begin at whole batches, however many there are."""
    batches = -(-len(sources) // BATCH)
    count = min(TASKS_A_THREAD * context.cluster.threads, -(-batches // _LEAST_BATCHES))
    spans = even_spans(batches, count) if count else []
    shares = [sources[span.start * BATCH : span.stop * BATCH] for span in spans]
    tasks = [partial(work, scorer, period, share) for share in shares]
    found = context.run(stage, tasks, _need(scorer, period))
    return [one for some in found for one in some]


def measure(
    stored: StoredScorer, period: Period, sources: Int32s, lists: StoredLists | None = None
) -> list[dict[str, Tally]]:
    """A task. It ranks the sources, unless their `lists` are stored.

    A list that is kept has its source in the first column.
    """
    scorer, tallies, kept = stored.open(), dict[str, Tally](), []
    for batch in scorer.batches(sources):
        truth = truth_of(scorer.edges, batch.sources, period, stored.recipe.options.repeats)
        items = lists.items.read_rows(batch.sources) if lists else scorer.lists(batch, DEPTH).items
        for name, found in ({MODEL: items} | baseline_lists(batch)).items():
            if name not in tallies:
                tallies[name] = Tally.empty(stored.edges.targets)
            tallies[name].add(found, truth)
        if period.kept_at:
            kept.append(np.column_stack([batch.sources, items[:, :DEPTH]]))
    if kept:
        save(stored.edges.files, f"{period.kept_at}/{sources[0]}", np.concatenate(kept))
    return [tallies]


def save_lists(context: Context, scorer: StoredScorer, period: Period, prefix: str) -> StoredLists:
    lists = create_lists(context.store.files, prefix, scorer.edges.sources)
    blocks = range(lists.items.grid[0])
    spans = even_spans(len(blocks), 4 * TASKS_A_THREAD * context.cluster.threads)
    tasks = [partial(_save_blocks, scorer, lists, blocks[span]) for span in spans]
    context.run("Ranking", tasks, _need(scorer, period))
    return lists


def _save_blocks(stored: StoredScorer, lists: StoredLists, blocks: range) -> None:
    scorer = stored.open()
    for block in blocks:
        span = lists.items.span(block)
        sources = np.arange(span.start, span.stop, dtype=np.int32)
        found = [scorer.lists(batch, LENGTH) for batch in scorer.batches(sources)]
        for array, parts in zip(lists, zip(*found, strict=True), strict=True):
            array.write_chunk((block, 0), np.concatenate(parts))


def _need(scorer: StoredScorer, period: Period) -> Need:
    edges, lengths = scorer.edges, np.diff(scorer.edges.open().indptr)
    longest = int(np.sort(lengths)[-BATCH:].sum())
    extra = period.extra.shape[1] if period.extra else 0
    return memory.ranking(edges.sources, edges.targets, extra, longest)
