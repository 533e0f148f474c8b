"""`train --like MODEL`: the options of a model's live version, under those that are given."""

from typing import Any

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.specs.requests import TrainRequest
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.registry import MODEL_TYPES, stored_config, type_options
from hopline.workers.models.tasks import TASKS
from hopline.workers.models.tasks.decoders import positive_class

Options = dict[str, Any]


def options_like(request: TrainRequest, model: ModelManifest) -> TrainRequest:
    requested = model.requested or _recovered(model)
    given = request.model.model_dump(exclude_unset=True)
    options = dict(requested["model"])
    if given.get("type", model.type) != model.type:
        unused = type_options() - MODEL_TYPES[given["type"]].defaults.keys()
        options = {name: value for name, value in options.items() if name not in unused}
    if (task := given.get("task", model.task)) != model.task:
        unused = set(TASKS[model.task].options - TASKS[task].options)
        options = {name: value for name, value in options.items() if name not in unused}
    elif positive := positive_class(model):  # its default would flip if it stopped being rare
        options["positive"] = positive
    propagation = requested["propagation"] | request.propagation.model_dump(exclude_unset=True)
    groups = {
        "propagation": PropagationSpec.parse(propagation),
        "model": ModelSpec.parse(options | given),
    }
    return request.model_copy(update=groups)


def _recovered(model: ModelManifest) -> dict[str, Options]:
    """A version of Hopline 0.1.0 has its options only with the defaults filled in."""
    config = stored_config(model)
    defaults = config.model_type.defaults
    usual = PropagationSpec().model_dump() | dict(config.model_type.propagation_defaults)
    options = config.spec.model_dump(exclude_defaults=True, exclude={"positive"})
    return {
        "propagation": {k: v for k, v in model.propagation.items() if v != usual.get(k)},
        "model": {k: v for k, v in options.items() if v != defaults.get(k)},
    }
