"""A split given as columns such as `train_mask`, `val_mask` and `test_mask`."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from hopline.storage.graphs.graph import Split
from hopline.workers.ingest.splits import SPELLINGS
from hopline.workers.tables.arrow import Mask, from_numpy, from_texts
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.numbers import parse_numbers
from hopline.workers.tables.formats.names import fold
from hopline.workers.tables.formats.pieces import Batch
from hopline.workers.tables.table import Computed, Table

_SPLITS = {word: split for split, words in SPELLINGS.items() for word in words if split}
_NAME = re.compile(rf"(is|in|mask)?[ _.-]?({'|'.join(_SPLITS)})[ _.-]?(masks?|set|split)?")


def find_masks(names: list[str]) -> dict[str, Split]:
    """The columns that are masks. A lone `is_test`, or `train` beside `test`, may be a feature."""
    found = {name: match for name in names if (match := _NAME.fullmatch(fold(name)))}
    masks = {name: _SPLITS[match[2]] for name, match in found.items() if "mask" in match[0]}
    if Split.TRAIN in masks.values():
        return masks
    marked = {name: _SPLITS[match[2]] for name, match in found.items() if match[1] or match[3]}
    if {Split.TRAIN, Split.TEST} <= {*marked.values()}:
        return marked
    bare = {name: _SPLITS[match[2]] for name, match in found.items()}
    return bare if len({*bare.values()}) == 3 else {}


def with_split(table: Table, masks: dict[str, Split]) -> tuple[Table, str]:
    """The table with a column that holds the split, and the name of that column."""
    name, computed = " or ".join(masks), Computed([*masks], partial(_split_names, masks))
    return replace(table, computed=table.computed | {name: computed}), name


def _split_names(masks: dict[str, Split], batch: Batch) -> pa.Array:
    owners = np.full(len(next(iter(batch.values()))), -1)
    for place, name in enumerate(masks):
        members = _members(batch[name], name)
        for row in np.flatnonzero(members & (owners >= 0))[:1]:
            reason = f"{quote([*masks][owners[row]])} is set too. Put each node in one split."
            raise BadValueError(int(row), reason, name)
        owners[members] = place
    names = from_texts([split.name.lower() for split in masks.values()])
    return names.take(from_numpy(owners, owners < 0))


def _members(values: pa.Array, name: str) -> Mask:
    numbers, unreadable = parse_numbers(values, "point")
    for row in np.flatnonzero(unreadable | ((numbers != 0) & (numbers != 1) & ~np.isnan(numbers)))[
        :1
    ]:
        reason = (
            f"{quote(values[row].as_py())} is not true or false, as a mask of the split is. "
            f"Correct it or, if it is a feature, give --column {quote(f'{name}=number')}."
        )
        raise BadValueError(int(row), reason, name)
    return np.asarray(numbers == 1)
