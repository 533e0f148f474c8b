"""The short form of `python -m benchmarks.hosts`, which is held to outcomes and not to times."""

import subprocess
import sys

import pytest

from benchmarks.hosts.network import obstacle
from tests.servers import ROOT

FAULTS = ["cut:dask-1:s3", "kill:worker", "kill:scheduler", "kill:postgres", "freeze:s3"]


@pytest.mark.cluster
def test_jobs_and_lookups_on_separate_hosts_outlast_faults():
    if reason := obstacle():
        pytest.skip(reason)
    command = [sys.executable, "-m", "benchmarks.hosts", *FAULTS, "--seconds=3", "--untimed"]
    trial = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=1800)
    assert trial.returncode == 0, trial.stdout + trial.stderr
    assert all(f"`{fault}`" in trial.stdout for fault in FAULTS)
