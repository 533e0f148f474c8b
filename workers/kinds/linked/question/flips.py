"""How many of a question's answers flip in the ordinary course of so many days."""

import numpy as np

from hopline.storage.models.model import Model
from hopline.workers.inference.diff.stability import sample_rows
from hopline.workers.inference.kind import InferenceKind, checked_values, member_answerers
from hopline.workers.kinds.linked.score.answers import LinkedAnswers
from hopline.workers.models.tasks import decoder_of, predictions_of

_ENTITIES = 2000


def usual_flips(kind: InferenceKind, old: Model, new: Model) -> float:
    """The share that flipped in as long a time up to the old cutoff, on the old tables."""
    before, after = old.manifest.input.question, new.manifest.input.question
    members = member_answerers(kind, old)
    answerers = [one for one in members if isinstance(one, LinkedAnswers)]
    if not (before and after and after.cutoff > before.cutoff and answerers == members):
        return 0.0
    rows = sample_rows(old.manifest.nodes).astype(np.int32)
    rows, earlier = rows[:: len(rows) // _ENTITIES + 1], 2 * before.cutoff - after.cutoff
    logits = np.sum([one.logits_at(rows, earlier) for one in answerers], 0)
    predictions = predictions_of(old)
    values, stored = (
        checked_values(decoder_of(old.manifest), logits, "the rows"),
        predictions.read(rows),
    )
    return float(predictions.flip_test(predictions, stored)(values, stored).mean())
