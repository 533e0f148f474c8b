"""An ensemble: the weighted mean of a few models' logits. Only `auto` makes one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from hopline._arrays import Float32s, Floats
from hopline.specs.model import ModelSpec
from hopline.storage.manifests import ModelManifest
from hopline.storage.models.model import Model
from hopline.storage.models.training import StoredMember, Training
from hopline.workers.models.fitting import Fit, ModelInput, Outputs, Problem, Weights, ranked
from hopline.workers.models.linear.stored_head import RowModel
from hopline.workers.models.model_type import ModelType, Shape, TrainingConfig
from hopline.workers.runtime.libraries import Library


@dataclass(frozen=True)
class Member:
    config: TrainingConfig
    share: float
    temperature: float
    """Its logits are divided by this before they are averaged."""
    prefix: str
    """What the names of its arrays begin with."""

    @property
    def scale(self) -> float:
        return self.share / self.temperature

    def record(self, training: Training) -> StoredMember:
        return StoredMember(
            share=self.share,
            temperature=self.temperature,
            weights=self.prefix,
            propagation=self.config.propagation.model_dump(),
            options=self.config.spec.model_dump(exclude_none=True),
            training=training,
        )

    def own(self, weights: Weights) -> Weights:
        names = (name for name in weights if name.startswith(self.prefix))
        return {name.removeprefix(self.prefix): weights[name] for name in names}


class Ensemble(ModelType):
    """A model's own options and feature set are those of its first member."""

    def __init__(self, members: Sequence[Member]) -> None:
        first = members[0].config
        super().__init__(**first.model_type.propagation_defaults)
        self.members, self.config = members, replace(first, model_type=self)
        self.member_configs = [member.config for member in members]

    def libraries(self, spec: ModelSpec) -> list[Library]:
        return [library for member in self.members for library in member.config.libraries]

    def working_bytes(self, shape: Shape, config: TrainingConfig) -> int:
        """The others read other columns, and are checked when they are given them."""
        return self.members[0].config.working_bytes(shape)

    def joined(self, fits: Sequence[Fit]) -> Fit:
        pairs = list(zip(self.members, fits, strict=True))
        weights = {
            member.prefix + name: array
            for member, fit in pairs
            for name, array in fit.weights.items()
        }
        records = [member.record(fit.training) for member, fit in pairs]
        logits = [
            member.scale * fit.validation for member, fit in pairs if fit.validation is not None
        ]
        importance: defaultdict[str, float] = defaultdict(float)
        for member, fit in pairs:
            for entry in fit.training.importance:
                importance[entry.feature] += member.share * entry.importance
        training = fits[0].training | Training(members=records, importance=ranked(importance))
        return Fit(weights, training, np.sum(logits, 0) if len(logits) == len(fits) else None)

    def fit(self, problem: Problem) -> Fit:
        """Fit each member again, as --refit does."""
        assert problem.first_fit
        fits = []
        for place, first in enumerate(problem.first_fit.members):
            own = problem.train.for_member(place)
            again = replace(problem, train=own, val=own, first_fit=first.training)
            fit = self.member_configs[place].model_type.fit(again)
            fits.append(replace(fit, training=first.training | fit.training))
        return self.joined(fits)

    def predict(self, model_input: ModelInput, weights: Weights) -> Outputs:
        from hopline.workers.models.scoring import summed

        # All features are computed before any member loads its library.
        inputs = [model_input.for_member(place) for place in range(len(self.members))]
        terms = []
        for member, own in zip(self.members, inputs, strict=True):
            found = member.config.model_type.predict(own, member.own(weights))
            terms.append(replace(found, logits=partial(_scaled, found, member.scale)))
        key = f"{model_input.scratch}/members"
        return Outputs(summed(model_input.context, terms, model_input.outputs, key))

    def head(self, model: Model) -> RowModel | None:
        """None where the members read different features. `by_features` then splits the model."""
        if len({member.config.features_key for member in self.members}) > 1:
            return None
        heads = []
        for place, member in enumerate(self.members):
            own = _describing(model.manifest, member, with_offsets=not place)
            update = {"training": Training(), "temperature": own.temperature / member.scale}
            stored = _MemberModel(model.files, own.model_copy(update=update), member)
            heads.append(member.config.model_type.head(stored))
        # A linear head on its own can also split its logit by node.
        alone = heads[0] if len(heads) == 1 else None
        return alone if alone and not alone.why_not_explainable else _Sum([*filter(None, heads)])

    def by_features(self, model: Model) -> list[Model]:
        """A model for each feature set that the members read. Their logits add up to the whole."""
        models, readers = list[Model](), defaultdict(list)
        for member in self.members:
            readers[member.config.features_key].append(member)
        for alike in readers.values():
            records = [one.record(Training()) for one in alike]
            update: dict[str, Any] = {"training": Training(members=records)}
            if models:
                update["feature_set"] = None
            own = _describing(model.manifest, alike[0], with_offsets=not models)
            models.append(replace(model, manifest=own.model_copy(update=update)))
        return models


def _describing(manifest: ModelManifest, member: Member, with_offsets: bool) -> ModelManifest:
    """The manifest with a member's options. The offsets are added once, by the first member."""
    record = member.record(Training())
    own = {"propagation": record.propagation, "options": record.options}
    return manifest.model_copy(update=own | {"offsets": manifest.offsets if with_offsets else []})


@dataclass(frozen=True)
class _MemberModel(Model):
    member: Member

    def weights(self) -> Weights:
        return self.member.own(super().weights())


@dataclass(frozen=True)
class _Sum:
    heads: list[RowModel]
    why_not_explainable = None

    def logits(self, rows: Floats) -> Floats:
        return np.asarray(np.sum([head.logits(rows) for head in self.heads], 0))

    def contributions(self, row: Floats, output: int) -> tuple[Floats, float]:
        shares, biases = zip(*(head.contributions(row, output) for head in self.heads), strict=True)
        return np.sum(shares, 0), sum(biases)


def _scaled(outputs: Outputs, scale: float, rows: Float32s) -> Float32s:
    return outputs.logits(rows) * np.float32(scale)
