"""Running a command in a process of its own, and watching its anonymous memory."""

import os
import re
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

SLACK = 1.1
REFUSAL_MIB = 256
"""What it may take to work out that a smaller budget is too small."""
_ENVIRONMENT = {"HOPLINE_WORKERS": "4"}
"""More workers than the minimum memory has room for, so that the plan must hold them back."""


@dataclass(frozen=True)
class Peak:
    status: int
    mib: int
    log: str
    """Standard error, with a mark where the peak was reached."""
    output: str


def watch(*arguments):
    command = [sys.executable, "-m", "hopline", *map(str, arguments), "--json"]
    with tempfile.TemporaryFile("a+") as log, tempfile.TemporaryFile("a+") as output:
        process = psutil.Popen(command, stdout=output, stderr=log, env=os.environ | _ENVIRONMENT)
        peak = logged = 0
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                held = process.memory_info()
                if held.rss - held.shared > peak:
                    peak, logged = held.rss - held.shared, log.tell()
            time.sleep(0.01)
        log.seek(0), output.seek(0)
        text, printed = log.read(), output.read()
    return Peak(process.returncode, peak >> 20, f"{text[:logged]}<peak>\n{text[logged:]}", printed)


def minimum_memory(*arguments):
    """The MiB that the command asks for when it is given next to nothing."""
    refusal = watch(*arguments, "--memory", "1MiB")
    print(f"peak {refusal.mib} MiB of {REFUSAL_MIB}, to refuse")
    assert refusal.status == 2, refusal.log
    assert refusal.mib <= SLACK * REFUSAL_MIB, refusal.log
    return int(re.search(r"give --memory (\d+)MiB", refusal.log)[1])


def assert_finishes_within(budget, *arguments):
    run = watch(*arguments, "--memory", f"{budget}MiB")
    print(f"peak {run.mib} MiB of {budget}")
    assert run.status in (0, 3), run.log  # a version that is held back was made all the same
    assert run.mib <= SLACK * budget, run.log
    return run


def assert_minimum_memory_holds(*arguments):
    assert_finishes_within(minimum_memory(*arguments), *arguments)
