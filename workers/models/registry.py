"""Every type of model, and the config of a stored version."""

from dataclasses import replace
from typing import Any

from hopline.specs.model import ModelSpec
from hopline.specs.propagation import PropagationSpec
from hopline.storage.manifests import ModelManifest
from hopline.workers.models.auto.ensemble import Ensemble, Member
from hopline.workers.models.kind import TrainKind
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.models.types.linear import Auto, Linear, Mlp
from hopline.workers.models.types.networks import Appnp, FastGcn, Gat, Gcn, MixHop, Sage, SampledGcn
from hopline.workers.models.types.trees import Trees

SSGC = {"filter": "average", "hops": 16, "alpha": 0.05}

MODEL_TYPES: dict[str, ModelType] = {
    "sgc": Linear(),
    "ssgc": Linear(**SSGC),
    "sign": Mlp(filter="stack", hops=3),
    "linear": Linear(hops=0),
    "mlp": Mlp(hops=0),
    "trees": Trees(),
    "auto": Auto(),
    "gcn": Gcn(),
    "gat": Gat(),
    "appnp": Appnp(),
    "mixhop": MixHop(),
    "sampled-gcn": SampledGcn(),
    "sage": Sage(),
    "fastgcn": FastGcn(),
}
"""Its names are those of `ModelName` in `specs/model.py`."""


def type_options() -> set[str]:
    """The fields of ModelSpec that only some types use."""
    return {option for model_type in MODEL_TYPES.values() for option in model_type.defaults}


def stored_config(kind: TrainKind, model: ModelManifest) -> TrainingConfig:
    """That of a stored version. For `auto` it is the config that was chosen."""
    # The default class follows from the training labels, and must not flip when those change.
    options = model.options | {"positive": model.positive}
    if records := model.training.members:
        members = [
            Member(
                _config(kind, record.propagation, record.options),
                record.share,
                record.temperature,
                record.weights,
            )
            for record in records
        ]
        return replace(Ensemble(members).config, spec=ModelSpec.parse(options))
    return _config(kind, model.propagation, options)


def _config(
    kind: TrainKind, propagation: dict[str, Any], options: dict[str, Any]
) -> TrainingConfig:
    spec = ModelSpec.parse(options)
    model_type = kind.model_type(spec.type)
    return TrainingConfig(model_type, PropagationSpec(**propagation), spec).without_idle_direction()
