"""What scores and explains for the models of each kind of graph."""

from collections.abc import Callable

from hopline.storage.models.model import Model
from hopline.workers.inference.kind import Answerer
from hopline.workers.kinds.documents.score import DocumentAnswers
from hopline.workers.kinds.edge_list.score.groups import GroupAnswers
from hopline.workers.kinds.edge_list.score.heads import HeadAnswers, reads_linear_features
from hopline.workers.kinds.edge_list.score.rows import RowAnswers
from hopline.workers.kinds.linked.score.answers import LinkedAnswers
from hopline.workers.models.auto.ensemble import Average
from hopline.workers.models.linear.stored_head import Head
from hopline.workers.models.registry import head_of, stored_config


def _edge_list_answerer(model: Model) -> Answerer | str:
    if head := head_of(model):
        if not (isinstance(head, Head) and reads_linear_features(model.manifest)):
            return RowAnswers(model, head)
        return (GroupAnswers if model.manifest.grouped else HeadAnswers)(model, head)
    return f"is a graph network ({model.manifest.type})"


def _linked_answerer(model: Model) -> Answerer | str:
    head = head_of(model)
    return LinkedAnswers(model, head) if head else "can't score a row of features on its own"


ANSWERERS: dict[str, Callable[[Model], Answerer | str]] = {
    "edge_list": _edge_list_answerer,
    "documents": DocumentAnswers,
    "linked": _linked_answerer,
}
"""Each gives what answers for a model, or else the reason why nothing can."""


def member_answerers(model: Model) -> list[Answerer | str]:
    """One for each feature set that the model reads. Their logits add up to the model's."""
    model_type = stored_config(model.manifest).model_type
    members = model_type.by_features(model) if isinstance(model_type, Average) else [model]
    return [ANSWERERS[model.manifest.input.kind](member) for member in members]
