"""Commands and retried jobs in several processes, paused and killed. The benchmark runs more."""

import subprocess
import sys

import pytest

from tests.servers import ROOT


def interleave(count, *flags):
    """In a process of its own, since it forks."""
    command = [sys.executable, "-m", "benchmarks.interleavings", f"--count={count}", *flags]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


def test_every_update_that_reported_success_is_served_once():
    report = interleave(8)
    assert "A process was killed" in report and "Nothing was lost in 8" in report


@pytest.mark.cluster
def test_the_same_holds_on_s3_with_postgresql(bucket, postgres, request):
    count = request.config.getoption("--interleavings")
    flags = [f"--store={bucket}", f"--database={postgres.new_database()}", "--seed=100000"]
    print(report := interleave(count, *flags))
    assert f"Nothing was lost in {count:,}" in report
