"""The types of model on linked tables, which have feature sets and no X or adjacency."""

from hopline.errors import InputError
from hopline.workers.models.model_type import ModelType, TrainingConfig
from hopline.workers.models.types.linear import Auto, Linear, Mlp
from hopline.workers.models.types.trees import Trees


class _OnPaths(ModelType):
    has_raw_input = False

    def check(self, config: TrainingConfig) -> None:
        if config.spec.inductive:
            raise InputError(
                "--inductive is for an edge list. On linked tables, times keep later rows out of "
                "training: give the tables a time_column, and leave --inductive out."
            )
        if config.spec.correct_and_smooth:
            raise InputError(
                "Linked tables have no edges to smooth over. Leave --correct-and-smooth out, or "
                "give --label-features in its place."
            )
        super().check(config)


class LinkedLinear(_OnPaths, Linear): ...


class LinkedMlp(_OnPaths, Mlp): ...


class LinkedTrees(_OnPaths, Trees): ...


class LinkedAuto(_OnPaths, Auto): ...
