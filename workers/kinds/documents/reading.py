"""From a column of text to a corpus. Tasks cut it into words, and their lists are then merged."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import AnyArray, Int32s, Int64s
from hopline.storage.arrays import chunked as arrays
from hopline.storage.arrays.ids import IdIndex, text_and_offsets
from hopline.storage.backends.files import Files
from hopline.workers.kinds.documents.corpus import Corpus
from hopline.workers.kinds.documents.words import corpus_of
from hopline.workers.runtime.context import Context
from hopline.workers.runtime.memory import KEY_BYTES, TASK_BYTES, Need
from hopline.workers.sparse.rows import Allocator
from hopline.workers.tables.arrow import from_numpy, from_texts, to_numpy
from hopline.workers.tables.as_text import as_text, marked_null
from hopline.workers.tables.coding import merging_bytes
from hopline.workers.tables.table import Table

_RUN_ROWS = 1 << 12
_SLICE_BYTES = 1 << 20
_LEAST_MERGE = 1 << 18


@dataclass(frozen=True)
class _Slice:
    """Consecutive documents, in scratch, with numbers of their own for their words."""

    files: Files
    key: str
    tokens: int
    words: int
    letters: int

    def load(self, name: str) -> Int32s:
        return arrays.load(self.files, f"{self.key}/{name}")

    def load_words(self) -> pa.Array:
        buffers = (pa.py_buffer(self.load(name)) for name in ("offsets", "text"))
        return pa.LargeStringArray.from_buffers(self.words, *buffers)


def read_corpus(
    context: Context, prefix: str, table: Table, column: str, null: list[str]
) -> tuple[Corpus, IdIndex]:
    """The words are numbered by falling frequency, so those that are gathered most lie together."""
    files, held = context.store.files, KEY_BYTES * table.rows
    tasks = [partial(_cut, files, prefix, run, column, null) for run in table.runs(_RUN_ROWS)]
    need = Need(TASK_BYTES, held)
    slices = [one for run in context.run("Reading texts", tasks, need) for one in run]
    words = _merge_words(context, slices, held)

    held += merging_bytes(len(words), len(words.text)) + TASK_BYTES
    firsts = np.cumsum([0, *(one.tokens for one in slices)])
    tokens = Allocator(context.budget.available_bytes - held).empty((int(firsts[-1]),), np.int32)

    def renumber(one: _Slice, first: int) -> Int64s:
        tokens[first : first + one.tokens] = words.find(one.load_words())[one.load("tokens")]
        return one.load("starts")[1:].astype(np.int64) + first

    numbering = [partial(renumber, *pair) for pair in zip(slices, firsts.tolist(), strict=False)]
    ends = context.here().run("Numbering words", numbering, need)
    return Corpus.of(tokens, np.concatenate([[0], *ends]), len(words)), words


def _cut(files: Files, prefix: str, run: Table, column: str, null: list[str]) -> list[_Slice]:
    slices = []
    for start, text in _short_batches(run, column, null):
        with run.blaming(column, start):
            corpus, words = corpus_of(text)
        letters, offsets = text_and_offsets(words)
        stored: dict[str, Any] = {**vars(corpus), "text": letters, "offsets": offsets}
        for name, values in stored.items():
            arrays.save(files, f"{prefix}/{start}/{name}", values)
        sizes = len(corpus.tokens), len(words), int(offsets[-1])
        slices.append(_Slice(files, f"{prefix}/{start}", *sizes))
    return slices


def _short_batches(run: Table, column: str, null: list[str]) -> Iterator[tuple[int, pa.Array]]:
    for start, batch in run.batches([column]):
        with run.blaming(column, start):
            text = as_text(marked_null(batch[column], null))
        places = text_and_offsets(text)[1]
        cuts = np.searchsorted(places, np.arange(places[0], places[-1], _SLICE_BYTES))
        for first, stop in pairwise(sorted({0, *cuts.tolist(), len(text)})):
            yield start + first, text[first:stop]


def _merge_words(context: Context, slices: list[_Slice], held: int) -> IdIndex:
    """A few slices at a time, so that memory follows the distinct words and not the text."""
    words = from_texts([])
    frequencies: AnyArray = np.zeros(0)
    waiting: list[_Slice] = []
    for done, one in enumerate(slices, 1):
        waiting.append(one)
        count = len(words) + sum(each.words for each in waiting)
        if count < max(2 * len(words), _LEAST_MERGE) and done < len(slices):
            continue
        letters = words.nbytes + sum(each.letters for each in waiting)
        if held + (needed := merging_bytes(count, letters)) > context.budget.available_bytes:
            needed = needed * len(slices) // done  # at worst, new words keep coming at this rate
        context.budget.require(held + needed, "list the distinct words")
        words = pa.concat_arrays([words, *(each.load_words() for each in waiting)])
        counts = np.concatenate([frequencies, *(each.load("frequencies") for each in waiting)])
        earlier = IdIndex.build(words)[1]
        first = earlier < 0
        frequencies = np.bincount(np.where(first, np.arange(count), earlier), counts, count)[first]
        words, waiting = words.filter(from_numpy(first)), []
    by_text = to_numpy(pc.sort_indices(words))
    order = by_text[np.argsort(-frequencies[by_text], kind="stable")]
    return IdIndex.build(words.take(from_numpy(order)))[0]
