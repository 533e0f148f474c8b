"""numba's cache of kernels, when it is stale, damaged or has no room."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.servers import after_mounting

pytestmark = pytest.mark.slow
NATIVE = "from hopline._native import inlined, native\n"
SHOW = "from kernel import total; print(total(1), sum(total.stats.cache_hits.values()))"


@pytest.fixture
def folder(tmp_path):
    """A kernel that takes a number from one module, and a step from another."""
    (tmp_path / "number.py").write_text("NUMBER = 10")
    (tmp_path / "step.py").write_text(f"{NATIVE}@inlined\ndef step(x): return x + 100")
    imports = f"{NATIVE}from number import NUMBER\nfrom step import step\n"
    (tmp_path / "kernel.py").write_text(f"{imports}@native\ndef total(x): return step(x) + NUMBER")
    (tmp_path / "cache").mkdir()
    return tmp_path


def run(folder, under=()):
    """The kernel's result in a new process, and whether it came from the cache."""
    env = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONPATH": str(ROOT)}
    shown = subprocess.check_output([*under, sys.executable, "-Bc", SHOW], cwd=folder, env=env)
    return tuple(map(int, shown.split()))


def test_a_kernel_follows_what_it_takes_from_other_modules(folder):
    assert [run(folder), run(folder)] == [(111, False), (111, True)]
    (folder / "number.py").write_text("NUMBER = 20")
    assert run(folder) == (121, False)
    (folder / "step.py").write_text((folder / "step.py").read_text().replace("100", "200"))
    assert run(folder) == (221, False)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_file_that_a_crash_left_empty_is_written_again(folder, ending):
    run(folder)
    [file] = folder.rglob(f"*.{ending}")
    file.write_bytes(b"")
    assert [run(folder), run(folder)] == [(111, False), (111, True)]


def test_a_full_disk_costs_only_the_cache(folder):
    cache = folder / "cache"
    full = after_mounting(f"mount -t tmpfs -o size=4k tmpfs {cache}; ! cat /dev/zero > {cache}/x")
    assert run(folder, full) == (111, False)
