"""What the gates need of a question: the live weights' answers at other cutoffs than their own."""

import numpy as np

from hopline._arrays import Floats, Int32s
from hopline.specs.times import duration_microseconds
from hopline.storage.models.model import Model
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.inference.kind import InferenceKind, checked_values, member_answerers
from hopline.workers.kinds.linked.schema import Schema
from hopline.workers.kinds.linked.score.answers import LinkedAnswers
from hopline.workers.kinds.linked.stored import StoredTables
from hopline.workers.models.fitted_rows import FittedRows
from hopline.workers.models.tasks import decoder_of, predictions_of
from hopline.workers.tables.times import Times

_ENTITIES = 2000


def usual_flips(kind: InferenceKind, old: Model, new: Model) -> float:
    """The share that flipped in as long a time up to the old cutoff, on the old tables."""
    before, after = old.manifest.input.question, new.manifest.input.question
    if not (before and after and after.cutoff > before.cutoff):
        return 0.0
    nodes = sample_rows(old.manifest.nodes).astype(np.int32)
    nodes = nodes[:: len(nodes) // _ENTITIES + 1]
    earlier = _values(kind, old, nodes, np.full(len(nodes), 2 * before.cutoff - after.cutoff))
    if earlier is None:
        return 0.0
    stored = (predictions := predictions_of(old)).read(nodes)
    return float(predictions.flip_test(predictions, stored)(earlier, stored).mean())


def answers_on_examples(kind: InferenceKind, old: Model, new: Model, rows: Int32s) -> Floats | None:
    """None where the columns were learnt anew, or the old weights know those examples' time."""
    question, examples = old.manifest.input.question, new.graph().as_labelled()
    tables, fitted = StoredTables.of(examples), FittedRows.load(old.files, old.manifest.data)
    if not (question and fitted) or tables.schema != Schema.load(
        old.files, old.manifest.input.data
    ):
        return None
    cutoffs = tables.examples()[1][rows]
    if (cutoffs < fitted.last_time[0] + duration_microseconds(question.horizon)).any():
        return None
    on_examples = old.manifest.model_copy(update={"input": examples.manifest})
    return _values(kind, Model(old.files, on_examples), rows, cutoffs)


def _values(kind: InferenceKind, model: Model, nodes: Int32s, cutoffs: Times) -> Floats | None:
    members = member_answerers(kind, model)
    logits = [one.logits_at(nodes, cutoffs) for one in members if isinstance(one, LinkedAnswers)]
    if len(logits) < len(members):
        return None
    return checked_values(decoder_of(model.manifest), np.sum(logits, 0), "the rows")
