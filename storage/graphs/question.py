"""What the manifests of a question record: of its graph, and of how a model's answers fared."""

from typing import Any, Literal

from hopline.specs.times import format_moment
from hopline.storage.graphs.description import LabelRecord
from hopline.storage.records import Record

BACKTEST = "backtest"
"""Under a graph's data, the folder of the examples. They are nodes on the same tables."""
Answer = Literal["truth", "number", "text", "list"]
"""For a list, the label of an example is the number of its items."""


class ExamplesRecord(Record):
    """The fields in which the graph of the examples differs from that of the entities."""

    nodes: int
    labels: LabelRecord
    digest: str


class QuestionRecord(Record):
    target: str
    among: str | None
    horizon: str
    answer: Answer
    cutoff: int
    """That at which the entities are scored, in microseconds since 1970."""
    asked_at: int
    """The cutoff when the split's dates were given."""
    labels_until: int | None
    """The last cutoff whose horizon is over."""
    examples: ExamplesRecord | None
    """None where the tables of an update or an apply give too few."""
    sentence: str
    """The question said back, or else why it has no examples."""

    @property
    def as_of(self) -> str:
        return format_moment(self.cutoff)

    def summary(self) -> dict[str, Any]:
        shown = self.model_dump(include={"target", "among", "horizon", "sentence"})
        return shown | {"as_of": self.as_of}

    @property
    def asks(self) -> str:
        """Equal for the same question."""
        among = f" among {self.among}" if self.among else ""
        return " ".join(f"{self.target} over {self.horizon}{among}".split())


class Outcome(Record):
    """The answers that one version served, measured once their horizon was over."""

    version: int
    as_of: str
    figures: dict[str, int | float]
