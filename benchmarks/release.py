"""The last release, as a git worktree that runs on this environment's libraries."""

import subprocess
from pathlib import Path

from benchmarks import graphs

COMMIT = "ed5dae8"
_WORKTREE = ["git", "-C", str(Path(__file__).parent), "worktree"]


def worktree() -> Path:
    """`python -m hopline` in this folder is the release."""
    folder = graphs.DATA / f"release-{COMMIT}"
    if not folder.exists():
        subprocess.run([*_WORKTREE, "prune"], check=True)
        subprocess.run([*_WORKTREE, "add", "--quiet", "--detach", folder, COMMIT], check=True)
    return folder
