"""What is learnt from the labels. A task is a module here, and a line in this table."""

from hopline.workers.models.tasks.base import Task
from hopline.workers.models.tasks.classification import Classification
from hopline.workers.models.tasks.multilabel import Multilabel
from hopline.workers.models.tasks.regression import Regression

TASKS: dict[str, type[Task]] = {
    "classification": Classification,
    "multilabel": Multilabel,
    "regression": Regression,
}
