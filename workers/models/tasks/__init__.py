"""What is learnt from the labels. A task is a module here, and a line in this table."""

from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.models.predictions.base import Predictions
from hopline.workers.models.predictions.decoders import OutputDecoder
from hopline.workers.models.tasks.base import Task
from hopline.workers.models.tasks.classification import Classification
from hopline.workers.models.tasks.multilabel import Multilabel
from hopline.workers.models.tasks.ranking import Ranking
from hopline.workers.models.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "regression": Regression,
}
"""Those that learn labels."""
ALL_TASKS: dict[str, type[Task | Ranking]] = {**TASKS, "recommend": Ranking, "links": Ranking}


def decoder_of(manifest: ModelManifest) -> OutputDecoder:
    return TASKS[manifest.task].decoder.of(manifest)


def predictions_of(model: Model) -> Predictions:
    return ALL_TASKS[model.manifest.task].predictions(model)
