"""What the processes of one `serve --processes N` share, besides the socket."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil

from hopline.service.notices import Notices


@dataclass(frozen=True)
class Siblings:
    notices: Notices
    metrics_folder: str

    def join(self) -> None:
        Path(self.metrics_folder, f"{os.getpid()}.pid").touch()

    def pids(self) -> list[int]:
        joined = (int(path.stem) for path in Path(self.metrics_folder).glob("*.pid"))
        return sorted(filter(psutil.pid_exists, joined))
