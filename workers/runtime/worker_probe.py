"""Checking a Dask worker, which with another store or other code would seem to find damage."""

from dataclasses import dataclass

from hopline._version import __version__
from hopline.errors import HoplineError, InputError
from hopline.storage.backends.files import Files

_passed: set[str] = set()


@dataclass(frozen=True)
class WorkerProbe:
    """It travels with every task, so a worker that joins in the middle of a job is checked too."""

    version: str
    files: Files
    key: str
    """A file that the job has just written."""

    def check(self, worker: str) -> None:
        """Call this in the worker that has this address."""
        if self.key in _passed:
            return
        if self.version != __version__:
            raise HoplineError(
                f"The Dask worker {worker} has Hopline {__version__}, and this is "
                f"{self.version}. Install the same version everywhere."
            )
        if not self.files.exists(self.key):
            raise InputError(
                f"The Dask worker {worker} can't see the store at {self.files.url('')}. Mount it "
                "at the same path on every worker, or use --store s3://BUCKET/PREFIX."
            )
        _passed.add(self.key)
