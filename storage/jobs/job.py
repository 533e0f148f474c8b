"""A job's record, and the states that it moves through."""

from datetime import datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from hopline.errors import UnavailableError

State = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Event = Literal["claim", "succeed", "fail", "requeue", "cancel"]
UNFINISHED: tuple[State, ...] = ("queued", "running")


class Transition(NamedTuple):
    sources: tuple[State, ...]
    target: State


TRANSITIONS: dict[Event, Transition] = {
    "claim": Transition(("queued",), "running"),
    "succeed": Transition(("running",), "succeeded"),
    "fail": Transition(("running",), "failed"),
    "requeue": Transition(("running",), "queued"),
    "cancel": Transition(UNFINISHED, "cancelled"),
}


class JobFileError(UnavailableError):
    """The queue's SQLite file is damaged, locked, or on a disk that can't be written."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class JobProgress(_Record):
    stage: str | None = None
    done: int = 0
    total: int = 0
    """The steps in this stage."""
    finished: list[str] = []
    """The stages before it."""


class JobError(_Record):
    cause: Literal["input", "damage", "disk_full", "unavailable", "crash"]
    detail: str
    fields: list[str] = []
    """Those of the job's body that the detail names, such as `graph.edges`."""

    @property
    def is_transient(self) -> bool:
        """Whether another attempt could fare better."""
        return self.cause in ("unavailable", "crash")


class InputRoots(_Record):
    """Where the server that accepted a job lets it read, besides uploads."""

    data_root: str | None
    s3_prefixes: list[str] = []
    databases: list[str] = []
    """PostgreSQL URLs, without their passwords."""


class Job(_Record):
    id: str
    kind: str
    name: str
    state: State
    attempt: int
    """How many times a worker has taken it."""
    progress: JobProgress
    result: dict[str, Any] | None
    """What the command of this kind prints with --json."""
    error: JobError | None
    """Why it failed, or while it is being tried again, why the last attempt did."""
    publishing: bool
    """Whether it has begun to publish its result. From then on it can't be cancelled."""
    request: dict[str, Any]
    created: datetime
    started: datetime | None
    finished: datetime | None

    number: int = Field(exclude=True)
    failures: int = Field(exclude=True)
    reach: InputRoots = Field(exclude=True)
