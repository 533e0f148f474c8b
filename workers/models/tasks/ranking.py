"""`recommend` and `links`: a ranked list for each node, which a kind's own trainer makes."""

from hopline.storage.models.model import Model
from hopline.workers.models.predictions.lists import ListPredictions


class Ranking:
    """It has no labels, so it has only what serving and comparing versions need of a `Task`."""

    options = frozenset({"repeats_allowed"})
    numeric = False

    @classmethod
    def predictions(cls, model: Model) -> ListPredictions:
        return ListPredictions(model)
