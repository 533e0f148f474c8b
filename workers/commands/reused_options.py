"""`train --like MODEL`: the options of a model's live version, under those that are given."""

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import TrainRequest
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.registry import MODEL_TYPES, type_options
from hopline.workers.models.tasks import ALL_TASKS


def options_like(request: TrainRequest, model: ModelManifest) -> TrainRequest:
    requested = model.requested
    given = request.model.model_dump(exclude_unset=True)
    options = {"type": model.type} | requested["model"]
    if given.get("type", model.type) != model.type:
        unused = type_options() - MODEL_TYPES[given["type"]].defaults.keys()
        options = {name: value for name, value in options.items() if name not in unused}
    if (task := given.get("task", model.task)) != model.task:
        unused = set(ALL_TASKS[model.task].options - ALL_TASKS[task].options)
        options = {name: value for name, value in options.items() if name not in unused}
    elif model.positive:  # its default would flip if it stopped being rare
        options["positive"] = model.positive
    propagation = requested["propagation"] | request.propagation.model_dump(exclude_unset=True)
    groups = {
        "propagation": PropagationSpec.parse(propagation),
        "model": ModelSpec.parse(options | given),
    }
    return request.model_copy(update=groups)
