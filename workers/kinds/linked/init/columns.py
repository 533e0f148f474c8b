"""Which column is the label, and which would make no feature."""

import re

from hopline.errors import InputError
from hopline.specs.tables import did_you_mean
from hopline.workers.ingest.column_warnings import are_amounts
from hopline.workers.kinds.linked.init.samples import SampledColumn, SampledTable
from hopline.workers.kinds.linked.init.words import is_key_name
from hopline.workers.tables.arrow import is_text
from hopline.workers.tables.as_text import as_text, is_among, marked_null
from hopline.workers.tables.bad_values import BadValueError, quote
from hopline.workers.tables.encoders.fitted import ColumnEncoder, fit_encoder
from hopline.workers.tables.encoders.inference import infer_type
from hopline.workers.tables.formats.names import find_name, fold

_LABELS = [
    r"label",
    r"labels|target|y|class|outcome",
    r"(is|has|will)?[ _]?(fraud|churn|default|spam|click|convert)(ed|ulent)?|.*[ _](label|target)",
]
_LEAST_ROWS = 50
_MOST_SLIPS = 3


def find_label(table: SampledTable) -> str | None:
    names = [
        name
        for name in table.columns
        if fold(name) != "target" or not find_name([*table.columns], "source")
    ]
    found = (name for pattern in _LABELS for name in names if re.fullmatch(pattern, fold(name)))
    return next(found, None)


def guess_label(table: SampledTable, given: str | None) -> str | None:
    """Gives the task, if it isn't classification."""
    label = find_name([*table.columns], given) if given else find_label(table)
    if given and not label:
        hint = did_you_mean(given, table.columns)
        raise InputError(f"The table {table.name!r} has no column {given[:80]!r}. {hint}")
    if not label:
        table.doubts.append(("label_column", "Name the column to predict as label_column."))
        return None
    table.options["label_column"] = label
    if not given and fold(label) != "label":
        table.doubts.append(("label_column", "Only its name says that this is the label."))
    column = table.columns[label]
    try:
        if are_amounts(as_text(column.values).drop_null().unique(), column.present):
            return "regression"
        kind = infer_type(table.as_column(column))
    except BadValueError:
        return None
    return "multilabel" if kind == "tags" else None


def leave_out_label(table: SampledTable) -> None:
    """For a question, to which a label would be a feature from its row's time on."""
    if (label := find_label(table)) and label in (column.name for column in table.unused()):
        table.ignored.append(label)
        why = "It is named like a label, and labels look ahead of their row's time"
        advice = "Keep it only if it is known by then."
        table.doubts.append(("ignore_column", f"{why}: {label!r}. {advice}"))


def leave_out_useless(table: SampledTable) -> None:
    """The columns that would be refused, and those that only name their row."""
    reasons: dict[str, list[str]] = {}
    for column in table.unused():
        if fold(column.name) != "split" and (reason := _why_useless(column, table)):
            table.ignored.append(column.name)
            reasons.setdefault(reason, []).append(repr(column.name))
    for reason, names in reasons.items():
        table.doubts.append(("ignore_column", f"{reason}: {', '.join(names)}."))


def _fit_without_slips(column: SampledColumn, table: SampledTable) -> ColumnEncoder | None:
    """A few typing errors are named, and taken as missing. None if there are more."""
    slips: dict[str, int] = {}
    while len(slips) <= _MOST_SLIPS:
        clean = SampledColumn(column.name, marked_null(column.values, [*slips]))
        try:
            encoder = fit_encoder(table.as_column(clean), None)
        except BadValueError as error:
            value = column.values[error.position].as_py()
            if "with --null" not in error.reason or not isinstance(value, str) or value in slips:
                return None
            if _occurs_elsewhere(value, column, table):
                return None
            slips[value] = error.position
            continue
        for value, row in slips.items():
            table.options["null"].append(value)
            place = f"Row {table.table.where(row).rpartition(' row ')[2]} has {quote(value)}"
            doubt = f"{place} in {column.name!r}. Until it is corrected, it is taken as missing."
            table.doubts.append(("null", doubt))
        return encoder
    return None


def _occurs_elsewhere(value: str, column: SampledColumn, table: SampledTable) -> bool:
    """`null` holds for every column of its table."""
    others = (one.values for one in table.columns.values() if one is not column)
    return any(is_among(values, [value]).any() for values in others if is_text(values.type))


def _why_useless(column: SampledColumn, table: SampledTable) -> str | None:
    if fold(column.name) == "id":
        return "No id, as it repeats or has gaps"
    if is_key_name(column.name) and len(column.distinct) > max(column.present / 2, 2):
        return "Keys that nothing links to"
    if column.name in table.parts and column.is_numbered:
        return "Numbers that are part of a key"
    if not (encoder := _fit_without_slips(column, table)):
        return "Values of no one type. To keep one, give its type as column or its gaps as null"
    varied = len(column.distinct) > max(column.present / 2, _LEAST_ROWS)
    return "Names that hardly repeat" if encoder.type == "category" and varied else None
