"""Progress on standard error: bars in a terminal, and a line a stage in a log."""

import time
from types import TracebackType
from typing import Self

from rich import progress as rich
from rich.console import Console

from hopline.workers.runtime.progress import Progress


class Bars(Progress):
    def __init__(self) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        columns = (
            rich.TextColumn("{task.description}", markup=False),
            rich.BarColumn(),
            rich.TaskProgressColumn(),
            rich.TimeElapsedColumn(),
        )
        self._bars = rich.Progress(
            *columns,
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._bars.add_task("Starting", total=None)
        self._stage, self._since = "", time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if error is None:
            self._finish()
        if not self._bars.disable:
            self._bars.stop()

    def start(self, stage: str, steps: int) -> None:
        if stage != self._stage:
            self._finish()
            self._stage, self._since = stage, time.monotonic()
        self._bars.remove_task(self._task)
        self._task = self._bars.add_task(stage, total=steps or None)

    def advance(self, steps: int = 1) -> None:
        self._bars.advance(self._task, steps)

    def _finish(self) -> None:
        if self._stage:
            seconds = time.monotonic() - self._since
            self._console.print(f"{self._stage:<32}{seconds:7.1f} s", style="dim")
