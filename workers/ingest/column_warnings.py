"""Columns, ids and classes that the user should look at."""

import re
import shlex
import unicodedata
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hopline._arrays import Float64s, Int32s, Int64s
from hopline.storage.arrays.ids import IdIndex
from hopline.storage.graphs.graph import UNLABELLED
from hopline.workers.ingest.roles import InputTable
from hopline.workers.tables.arrow import Mask, from_numpy, holds, integers, is_list, is_text, nulls
from hopline.workers.tables.as_text import as_text, matches
from hopline.workers.tables.bad_values import quote
from hopline.workers.tables.encoders.base import Column, Encoder
from hopline.workers.tables.encoders.categories import CategoryEncoder, TagsEncoder
from hopline.workers.tables.encoders.numbers import MISSING_WORDS, NumberEncoder, present_text
from hopline.workers.tables.spellings import equal_numbers

SAMPLE_ROWS = 1 << 15
_LEAST_ROWS = 20
_TWINS_TRIED = 100
_LEAST_AMOUNTS = 20
_TRIED_LABELS = 1 << 12
_AMOUNT = r"^\s*[+-]?\p{Sc}? ?-?[\d.][\d., ]*(e[+-]?\d+)?\pZ?(\p{Sc}|%)?\s*$"
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|uuid|guid|no|nr)$)|[a-z](Id|ID)$")
_NO_LABEL = re.compile(
    r"[(<\[]?(unk|unknown|unlabell?ed|unassigned|undefined|missing|tbd|nil|\?+|--+|9{3,}"
    r"|(no|not)[ _-]?(label|labell?ed|set|available|known))[)>\]]?"
)


def column_warning(own: InputTable, column: str, finding: str, remedy: str = "") -> str:
    """The usual remedy is to leave the column out."""
    name, option = quote(column), "--ignore-column"
    if own.rules.has_section:
        name, option = f"{name} of {own.name!r}", "the table's ignore_column"
    return f"The column {name} {finding}. {remedy or f'Leave it out with {option}.'}"


def column_warnings(
    own: InputTable, column: Column, encoder: Encoder, labels: Int32s
) -> Iterator[str]:
    """Judged on the first rows, whose labels are `labels`."""
    for finding in _reasons_to_ignore(column, encoder, labels):
        yield column_warning(own, column.name, finding)
    if isinstance(encoder, CategoryEncoder | TagsEncoder):
        for first, second in islice(_look_alikes(encoder.values), 1):
            finding = f"has {first[:80]!a} and {second[:80]!a} as two values"
            yield column_warning(own, column.name, finding, "Spell them alike if one.")


def _reasons_to_ignore(column: Column, encoder: Encoder, labels: Int32s) -> list[str]:
    scalar = encoder.type in ("number", "category", "date")
    if not scalar and not encoder.missing:
        return []
    values = next(column.read())[:SAMPLE_ROWS]
    if encoder.missing:
        missing = _missing(values[: len(labels)], encoder)
        for marked, how in ((~missing, "filled"), (missing, "empty")):
            if _marks_one_class(marked, labels[: len(missing)]):
                return [f"gives the label away: it is {how} for one class only"]
    if not scalar:
        return []
    if isinstance(encoder, NumberEncoder):
        numbers = encoder.read(values)
        values = from_numpy(numbers, np.isnan(numbers))
        present = numbers[~np.isnan(numbers)]
        counter = len(present) and np.ptp(present) < 2 * column.rows
        keylike = (present % 1 == 0).all() and (counter or _ID_NAME.search(column.name))
    else:
        values, keylike = as_text(values), encoder.type == "category"
    given = len(values) - values.null_count
    reasons = []
    if keylike and given >= _LEAST_ROWS and len(values.drop_null().unique()) >= 0.99 * given:
        reasons.append("looks like an id")
    if _predicts(values[: len(labels)], labels[: len(values)]):
        reasons.append("gives the label away")
    return reasons


def class_warnings(counts: dict[str, int]) -> Iterator[str]:
    negative = [name for name in counts if re.fullmatch(r"-\d+(\.0*)?", name.strip())]
    # -1 beside 1 alone is the other class, and beside -2 it is one of a scale.
    signs = len(counts) == 2 and any(re.fullmatch(r"\+?1(\.0*)?", name) for name in counts)
    stand_ins = negative if len(negative) == 1 and not signs else []
    others = []
    for name, count in counts.items():
        key = _plainly_spelt(name)
        if key in MISSING_WORDS or name in stand_ins or _NO_LABEL.fullmatch(key):
            yield f"{quote(name)} is read as a class, of {count:,}. {_if_no_label(name)}"
        else:
            others.append(name)
    for first, second in _look_alikes(others):
        yield f"{first[:80]!a} and {second[:80]!a} are two classes. Spell them alike if one."


def _look_alikes(names: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs such as `Gold` and `gold`, or `12` and `12.0`."""
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(_plainly_spelt(name), name)) != name:
            yield first, name
    if twins := equal_numbers(seen.values()):
        yield twins


def _plainly_spelt(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip().removesuffix(".")


def are_amounts(classes: pa.Array, labelled: int) -> bool:
    """Whether the labels are numbers that hardly repeat, above all if they are not whole."""
    if len(classes) < _LEAST_AMOUNTS or matches(classes[:_TRIED_LABELS], _AMOUNT).mean() < 0.9:
        return False
    fractions = matches(classes[:_TRIED_LABELS], r"[.,]\d*[1-9]").mean() > 0.5
    return bool(labelled < (4 if fractions else 2) * len(classes))


def stand_in_warnings(numbers: Float64s, counts: Int64s) -> Iterator[str]:
    """For labels that are quantities: a -1 or -999 where no other is negative, or a far 9999."""
    values = numbers[:, 0]
    for stand_in in (-1, -9, -99, -100, -999, -9999, -99999, 999, 9999, 99999, 999999):
        if count := int(counts[values == stand_in].sum()):
            others = np.append(values[(values != stand_in) & ~np.isnan(values)], 0)
            far = abs(stand_in) > 5 * np.abs(others).max()
            if far or (stand_in < 0 and others.min() == 0):
                remedy = _if_no_label(str(stand_in))
                yield f"{count:,} labels are {stand_in}, unlike the rest. {remedy}"


def _if_no_label(name: str) -> str:
    return f"If it means no label, give {shlex.quote(f'--no-label={name[:80]}')}."


def float_twin(node: str, ids: IdIndex) -> str | None:
    """The id that differs from `node` only by a final `.0`, which pandas adds beside a gap."""
    twin = node.removesuffix(".0") if node.endswith(".0") else f"{node}.0"
    return twin if ids.find_text([twin])[0] >= 0 else None


def total_warnings(ids: IdIndex, rows: int) -> Iterator[str]:
    """Of a table whose rows are the first of `ids`."""
    last = ids.to_arrow()[rows - 1].as_py()
    if last.casefold() in ("total", "totals", "grand total", "sum"):
        yield f"The last row, {quote(last)}, is read as a node. Remove it if it is a sum."


def listing_warnings(ids: IdIndex, first_added: int) -> Iterator[str]:
    """Ids that only the edges name, and that look like several, as `b|c` does beside `b`."""
    added = ids.to_arrow()[first_added:][-SAMPLE_ROWS:]
    joined = added.filter(from_numpy(matches(added, "[|,;]")))[:_TWINS_TRIED].to_pylist()
    items = [re.split(r"\s*[|,;]\s*", node[:1000]) for node in joined]
    known = [bool((ids.find_text(own) >= 0).any()) for own in items]
    if 2 * sum(known) > len(joined):
        yield (
            f"{quote(joined[known.index(True)])} is read as one id. If it lists neighbours, put "
            "the list in square brackets, or give each edge a row."
        )


def id_warnings(ids: IdIndex) -> Iterator[str]:
    text = ids.to_arrow()
    rows = np.flatnonzero(holds(pc.ends_with(text, ".0")))[:_TWINS_TRIED]
    for node in text.take(from_numpy(rows)).to_pylist():
        if twin := float_twin(node, ids):
            yield f"{quote(twin)} and {quote(node)} are two nodes. If one, save ids as integers."
            return


def _predicts(values: pa.Array, labels: Int32s) -> bool:
    """Whether neighbours in the order of the values nearly always share a label."""
    rows = np.flatnonzero((labels != UNLABELLED) & ~nulls(values))
    if len(rows) < _LEAST_ROWS:
        return False
    # Shuffled first, or a file that is sorted by label would put equal labels side by side.
    rows = np.random.default_rng(0).permutation(rows)
    ordered = labels[rows[integers(pc.sort_indices(values.take(from_numpy(rows))), 0)]]
    shares = np.unique(ordered, return_counts=True)[1] / len(ordered)
    by_chance = (1 - (shares**2).sum()) * (len(ordered) - 1)
    changes = np.count_nonzero(np.diff(ordered)) - (len(shares) - 1)
    # Where most labels occur once, no order can have many changes more than it must.
    spare = by_chance - (len(shares) - 1)
    return bool(spare > _LEAST_ROWS / 4 + 1 and changes <= 0.05 * spare)


def _missing(values: pa.Array, encoder: Encoder) -> Mask:
    if is_list(values.type):
        return np.asarray(integers(pc.list_value_length(values), 0) == 0)
    worded = is_text(values.type) and encoder.type in ("number", "date", "vector")
    return nulls(present_text(values) if worded else as_text(values))


def _marks_one_class(marked: Mask, labels: Int32s) -> bool:
    """Whether the marked rows are a good share of one class, and chance can't explain it."""
    labelled = labels != UNLABELLED
    found = labels[labelled & marked]
    if not len(found) or (found != found[0]).any():
        return False
    drawn, members = np.arange(len(found)), np.count_nonzero(labels == found[0])
    log_chance = np.log((members - drawn) / (labelled.sum() - drawn)).sum()
    return bool(len(found) >= members / 10 and log_chance < np.log(1e-4))
