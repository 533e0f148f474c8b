"""Groups of nodes that are one example each, such as the words of a sentence."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hopline.errors import InputError
from hopline.specs.graph import MAX_PARTS
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import UNLABELLED, Groups, Split
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.coding import Coded
from hopline.workers.tables.formats.names import list_names


def find_groups(
    ids: IdIndex, groups: Coded, parts: Coded | None, labels: Coded, split: NDArray[np.int8] | None
) -> Groups:
    """A group has the label and the split that its nodes have, where they have any."""
    if not len(groups.values):
        raise InputError("The group column is empty. Fill it in, or leave --group-column out.")
    if parts and len(parts.values) > MAX_PARTS:
        raise InputError(
            f"The part column has {len(parts.values):,} values, past the limit of {MAX_PARTS}: "
            f"{list_names(parts.values[:21].to_pylist())}. Leave it empty for most nodes."
        )

    def shared(values: NDArray[Any], empty: int, noun: str, show: Callable[[int], str]) -> Any:
        rows = np.flatnonzero((groups.codes >= 0) & (values != empty))
        owners, found = groups.codes[rows], np.full(len(groups.values), empty, values.dtype)
        found[owners] = values[rows]
        if (differs := found[owners] != values[rows]).any():
            row, group = int(rows[differs.argmax()]), int(owners[differs.argmax()])
            other = int(rows[(owners == group) & ~differs][0])
            one, two = (
                f"node {quote(ids.to_arrow()[at].as_py())} has {quote(show(int(values[at])))}"
                for at in (row, other)
            )
            raise InputError(
                f"The group {quote(groups.values[group].as_py())} has more than one {noun}: {one}, "
                f"and {two}. Give its nodes the same {noun}, or give it to only one of them."
            )
        return found

    return Groups(
        ids=IdIndex.build(groups.values)[0],
        of_node=groups.codes,
        part_of_node=np.where(groups.codes >= 0, parts.codes if parts else -1, -1).astype(np.int32),
        parts=parts.values.to_pylist() if parts else [],
        labels=shared(labels.codes, UNLABELLED, "label", lambda at: labels.values[at].as_py()),
        split=None
        if split is None
        else shared(split, Split.NONE, "split", lambda at: Split(at).name.lower()),
    )
