"""Where a command computes, and with how much. A job never chooses these: its worker does."""

import os
from typing import Any, Literal, Self

from pydantic import ByteSize, Field

from hopline.specs.base import Spec

DEFAULT_STORE = "./hopline-store"


class ComputeSpec(Spec):
    """Resources."""

    memory: ByteSize | None = Field(default=None, gt=0)
    """The most memory to use, such as 2GiB. Default: nine tenths of what is free."""
    workers: int | None = Field(default=None, ge=1, le=4096)
    """The number of cores to use. Default: all."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as tcp://10.0.0.2:8786. Default: an embedded one."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where propagation and training run."""

    @classmethod
    def with_environment(cls, given: dict[str, Any]) -> Self:
        """`given`, and for each other option its variable, such as HOPLINE_MEMORY."""
        variables = {name: os.environ.get(f"HOPLINE_{name.upper()}") for name in cls.model_fields}
        return cls.parse({name: value for name, value in variables.items() if value} | given)


def store_address(given: str | os.PathLike[str] | None) -> str:
    """The store that was named, or else HOPLINE_STORE, or else the default."""
    return os.fspath(given or os.environ.get("HOPLINE_STORE") or DEFAULT_STORE)
