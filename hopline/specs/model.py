"""Which model is fitted, and how."""

from contextlib import suppress
from typing import Any, Literal

from pydantic import Field, field_validator

from hopline.specs.base import Name, Spec
from hopline.specs.times import Gap

ModelName = Literal[
    "sgc", "ssgc", "sign", "linear", "mlp", "trees", "auto",
    "gcn", "gat", "appnp", "mixhop", "sampled-gcn", "sage", "fastgcn",
]  # fmt: skip
RankingTask = Literal["recommend", "links"]
TaskName = Literal["classification", "multilabel", "regression", RankingTask]
Loss = Literal["squared", "absolute", "tweedie"]
Pooling = Literal["mean", "max", "sum"]
MetricName = Literal["roc_auc", "pr_auc", "accuracy", "macro_f1"]


def _unchosen_type() -> ModelName:
    """A factory, so that no schema shows a default: that depends on the graph."""
    return "sgc"


class TaskSpec(Spec):
    """The task."""

    task: TaskName = "classification"
    """With recommend or links, the edges are read for that task. The others read them alike."""


class ModelSpec(Spec):
    """The model. An option with no default here takes the one of the model's type."""

    type: ModelName = Field(default_factory=_unchosen_type, json_schema_extra={"flag": "model"})
    """sgc, ssgc and sign are fitted to propagated features, and linear and mlp to X alone. trees
    are gradient-boosted. auto keeps one of those six or an ensemble. The others are graph
    networks. Default: auto on table columns and linked tables, and sgc on others or where an
    option of the filter or the optimizer is given."""
    name: Name | None = None
    """The model's name. Default: the graph's."""
    task: TaskName = "classification"
    """What a label is: one class, a set of them (a list, or joined by |), or a number or vector.
    Without labels, recommend ranks items for each source of the edges, and links the other nodes
    of one graph."""
    repeats_allowed: bool | None = None
    """Let a node's list have the items that it already has. Default: they are left out."""
    optimizer: Literal["lbfgs", "adam"] | None = None
    """A linear head takes either, and lbfgs by default. Other models take adam."""
    l2: float | None = Field(default=None, ge=0, le=1e6)
    """The loss is the mean cross-entropy plus l2/2 times the squared weights. A linear head
    chooses it on the validation split unless it is given."""
    learning_rate: float | None = Field(default=None, gt=0, le=100)
    """Adam's step size, or the shrinkage of trees."""
    epochs: int | None = Field(default=None, ge=1, le=100_000)
    """The maximum number of training epochs, iterations of lbfgs, or boosting rounds."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Seeds the first weights, the sampling, and the split where the table gives none."""
    inductive: bool = False
    """Fit the scaling and the weights on the subgraph of the training nodes, validate with the
    validation nodes added, and predict on the whole graph."""
    label_horizon: Gap | None = None
    """How far ahead a label of linked tables looks, as in 30d or 0. Rows that close to the next
    split are left out of training and validation."""
    label_features: bool = False
    """Add the mean training label at hops 1 and 2 to the features. A node's own is left out."""
    class_weights: Literal["none", "balanced"] = "none"
    """balanced gives each class an equal share of the loss."""
    positive: str | None = None
    """The class that pr_auc, the threshold and top are about. Default: the rarer of two classes in
    training, or the later in the alphabet if each has 40% or more."""
    metric: MetricName | None = None
    """The metric that decides every choice on the validation split. It is reported as score."""
    threshold: float | str | None = None
    """The probability from which the positive class, or one of several labels, is given. f1,
    precision:0.9 and recall:0.9 choose it on the validation split. Default: f1 for a class that
    is under a tenth of the training rows, if validation has 20 of it."""
    refit: bool = False
    """After choosing and measuring, fit again on all labels. The metrics are the first fit's."""
    calibrate: bool = True
    """Scale the logits by one temperature, fitted on the validation split."""
    correct_and_smooth: bool = False
    """Spread the training nodes' errors, and then their labels, over the graph."""
    loss: Loss = "squared"
    """What trees minimise in a regression. absolute predicts the median, and tweedie the mean of
    amounts with zeros and a long tail. Unless it is given, auto tries those that suit."""
    log_target: bool = False
    """Regress log(1 + label). Predictions are in the label's unit, and metrics on the log scale."""
    unit_rows: bool | None = None
    """Scale each row of propagated features to length 1. Default: only where the graph has no
    features of its own, as the length of smoothed random columns reflects only the degree."""
    pooling: Pooling | None = None
    """How the propagated features of a group's nodes become one row. Default: mean."""
    time_budget: float | None = Field(default=None, gt=0, le=7 * 86_400)
    """The seconds that auto may spend on candidates after its first."""
    leaves: int | None = Field(default=None, ge=2, le=64)
    """The maximum number of leaves in a tree."""
    splits: Literal["best", "random"] | None = None
    """Whether trees try every threshold of a feature, or one at random, which overfits less."""
    hidden: int | None = Field(default=None, ge=1, le=4096)
    """The width of a hidden layer."""
    dropout: float | None = Field(default=None, ge=0, lt=1)
    """The share of a layer's inputs that is dropped in training."""
    patience: int | None = Field(default=None, ge=1, le=100_000)
    """The epochs without a gain on the validation split after which Adam, or boosting, stops."""
    batch_size: int | None = Field(default=None, ge=1, le=1_000_000)
    """The training nodes in one minibatch."""
    fanout: int | None = Field(default=None, ge=1, le=1000)
    """The maximum number of neighbours that are sampled for a node in a layer."""
    samples: int | None = Field(default=None, ge=1, le=1_000_000)
    """The nodes that fastgcn draws for a layer."""
    heads: int | None = Field(default=None, ge=1, le=64)
    """The attention heads in the first layer of gat."""
    aggregator: Literal["mean", "gcn"] | None = None
    """How sage combines a node with its neighbours."""

    @field_validator("positive", mode="before")
    @classmethod
    def _class_as_text(cls, given: Any) -> Any:
        """Classes are text, so 1 and True are spelt as a table's labels are."""
        return str(given).lower() if isinstance(given, int | float) else given

    @field_validator("threshold")
    @classmethod
    def _check_threshold(cls, given: float | str | None) -> float | str | None:
        if given is None or given == "f1":
            return given
        goal, colon, number = str(given).rpartition(":")
        with suppress(ValueError):
            if 0 < (share := float(number)) <= 1 and not colon:
                return share
            if 0 < share <= 1 and goal in ("precision", "recall"):
                return f"{goal}:{share}"
        raise ValueError(
            f"{str(given)[:80]!r} can't be a threshold. Give a probability such as 0.2, or f1, "
            "precision:0.9 or recall:0.9. The number is over 0, and at most 1."
        )
