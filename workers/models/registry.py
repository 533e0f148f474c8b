"""Every type of model, and those that each kind of graph can train."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from hopline.errors import InputError
from hopline.specs.model import ModelSpec
from hopline.specs.model import ModelType as ModelName
from hopline.specs.propagation import PropagationSpec
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.workers.kinds.documents.model.model_type import WordRegression
from hopline.workers.kinds.linked.models import LinkedAuto, LinkedLinear, LinkedMlp, LinkedTrees
from hopline.workers.models.auto.ensemble import Average, Member
from hopline.workers.models.linear.stored_head import RowModel
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.models.types.appnp import Appnp
from hopline.workers.models.types.auto import Auto
from hopline.workers.models.types.fastgcn import FastGcn
from hopline.workers.models.types.gat import Gat
from hopline.workers.models.types.gcn import Gcn
from hopline.workers.models.types.linear import Linear
from hopline.workers.models.types.mixhop import MixHop
from hopline.workers.models.types.mlp import Mlp
from hopline.workers.models.types.sage import Sage
from hopline.workers.models.types.sampled_gcn import SampledGcn
from hopline.workers.models.types.trees import Trees

_SSGC = {"filter": "average", "hops": 16, "alpha": 0.05}

MODEL_TYPES: dict[str, ModelType] = {
    "sgc": Linear(),
    "ssgc": Linear(**_SSGC),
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
"""Its names are those of `ModelType` in `specs/model.py`."""


@dataclass(frozen=True)
class KindModels:
    """The models of one kind of graph."""

    types: Mapping[str, ModelType]
    compared: list[ModelName]
    """Those that `compare` trains unless it is given --models."""
    noun: str | None = None
    """What a refusal calls this kind of graph, if not by its name."""


KIND_MODELS: dict[str, KindModels] = {
    "edge_list": KindModels(
        MODEL_TYPES, compared=["linear", "mlp", "sgc", "ssgc", "sign", "gcn", "sampled-gcn"]
    ),
    "documents": KindModels(
        {
            "sgc": WordRegression(),
            "ssgc": WordRegression(**_SSGC),
            "linear": WordRegression(hops=0),
        },
        compared=["linear", "sgc"],
    ),
    "linked": KindModels(
        {
            "auto": LinkedAuto(),
            "trees": LinkedTrees(),
            "sgc": LinkedLinear(),
            "ssgc": LinkedLinear(),
            "sign": LinkedMlp(hops=2),
            "linear": LinkedLinear(hops=0),
            "mlp": LinkedMlp(hops=0),
        },
        compared=["linear", "sgc", "sign", "trees"],
        noun="linked tables: a graph network needs one table of nodes and one of edges",
    ),
}


def get_model_type(name: str, graph_kind: str) -> ModelType:
    types, noun = KIND_MODELS[graph_kind].types, KIND_MODELS[graph_kind].noun or graph_kind
    if name not in types:
        raise InputError(f"{name} can't be trained on {noun}. Use --model {' or '.join(types)}.")
    return types[name]


def type_options() -> set[str]:
    """The fields of ModelSpec that only some types use."""
    return {option for model_type in MODEL_TYPES.values() for option in model_type.defaults}


def stored_config(model: ModelManifest) -> TrainingConfig:
    """That of a stored version. For `auto` it is the config that was chosen."""
    # The default class follows from the training labels, and must not flip when those change.
    options = model.options | {"positive": model.positive}
    if records := model.training.get("members"):
        members = [
            Member(
                _config(record["propagation"], record["options"], model.input.kind),
                record["share"],
                record["temperature"],
                record["weights"],
            )
            for record in records
        ]
        return replace(Average(members).config, spec=ModelSpec.parse(options))
    return _config(model.propagation, options, model.input.kind)


def _config(
    propagation: dict[str, Any], options: dict[str, Any], graph_kind: str
) -> TrainingConfig:
    spec = ModelSpec.parse(options)
    model_type = get_model_type(spec.type, graph_kind)
    return TrainingConfig(model_type, PropagationSpec(**propagation), spec).without_idle_direction()


def head_of(model: Model) -> RowModel | None:
    """None for a model that can't score a row of features on its own."""
    return stored_config(model.manifest).model_type.head(model)
