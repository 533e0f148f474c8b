"""The memory that this process could take, and handing back what it has freed."""

import ctypes
import gc
import platform
from pathlib import Path

import psutil
import pyarrow as pa

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8
_CGROUPS = (
    ("/sys/fs/cgroup", "", "memory.max", "anon"),
    ("/sys/fs/cgroup/memory", "memory", "memory.limit_in_bytes", "total_rss"),
)


def free_memory() -> int:
    """The bytes that this process could take, within the limits of its container."""
    return min([psutil.virtual_memory().available, *_cgroup_free_bytes(Path("/"))])


def _cgroup_free_bytes(root: Path) -> list[int]:
    """What is free under each limit on this process's control group or on a group above it."""
    membership = root / "proc/self/cgroup"
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = dict(line.split(":", 2)[1:] for line in lines)
    free = []
    for mount, controller, limit_file, used_field in _CGROUPS:
        group = Path(groups.get(controller, "/").lstrip("/"))
        for folder in (root / mount.lstrip("/") / level for level in (group, *group.parents)):
            limit = folder / limit_file
            if limit.exists() and limit.read_text().strip().isdigit():
                free.append(int(limit.read_text()) - _cgroup_used_bytes(folder, used_field))
    return free


def _cgroup_used_bytes(group: Path, field: str) -> int:
    """Some sandboxes give a limit and no figures. What this process holds is then all we know."""
    try:
        return int(dict(map(str.split, (group / "memory.stat").read_text().splitlines()))[field])
    except (OSError, KeyError):
        return int(psutil.Process().memory_info().rss)


def share_one_heap() -> None:
    """Let each thread reuse what another has freed.

    glibc otherwise gives threads heaps of their own, which `release_memory` can't empty. Each may
    then keep tens of MiB into the next stage.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_memory() -> None:
    """Hand back what the allocators kept, so that the next stage starts with its whole budget."""
    gc.collect(0)
    pa.default_memory_pool().release_unused()
    if _GLIBC:  # pyarrow's `release_unused` acts on the default pool, whichever it is called on
        _GLIBC.malloc_trim(0)
