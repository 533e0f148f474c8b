"""SIGKILL just before each of a spread of the changes that an update makes to the store's files."""

import json
import subprocess
import sys

import pytest

from tests import feeds
from tests.servers import ROOT

PROGRAM = """
import json, shutil, sys
from pathlib import Path

import pandas as pd

import hopline
from benchmarks.kills import run_forked, run_here
from hopline.storage.store import Store
from tests.changes import predictions

folder = Path(sys.argv[1])
words = ["update", "m", "--workers", "1", *sys.argv[2:]]

def fresh(name):
    shutil.rmtree(folder / name, ignore_errors=True)
    return shutil.copytree(folder / "store", folder / name)

def served(path):
    return predictions(Store(path), "m")

run_here(words, whole := fresh("whole"))
before, after, left = served(folder / "store"), served(whole), []
_, changes, _ = run_forked(words, fresh("counted"))
for step in sorted({*range(1, changes, changes // 5), *range(changes - 10, changes + 1)}):
    killed, *_ = run_forked(words, store := fresh("killed"), kill_at=step)
    assert killed, step
    left.append(version := Store(store).live_version("m"))
    pd.testing.assert_frame_equal(served(store), after if version == 2 else before)
    session = hopline.open(store)
    if step % 2:
        session.gc()
    assert session.verify()["damage"] == []
    run_here(words, store)
    assert Store(store).models.numbers("m") == [1, 2]
    pd.testing.assert_frame_equal(served(store), after)
print(json.dumps(left))
"""


@pytest.mark.slow
def test_a_killed_update_leaves_one_whole_version_and_its_repeat_adds_the_rows_once(
    session, tmp_path
):
    tables = feeds.first_day(3000)
    session.run("m", **tables, l2=0.001, hops=1, duplicates="sum")
    tables["edges"][:3].to_csv(tmp_path / "edges.csv", index=False)
    tables["nodes"][-1:].to_csv(tmp_path / "gone.csv", index=False)
    changes = [f"--edges={tmp_path}/edges.csv", f"--remove-nodes={tmp_path}/gone.csv"]
    command = [sys.executable, "-c", PROGRAM, tmp_path, *changes]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert {*json.loads(run.stdout)} == {1, 2}
