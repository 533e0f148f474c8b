"""Cut each link of a deployment, and freeze and kill each process. Prints a Markdown table.

    python -m benchmarks.hosts [FAULT...] [--seconds 45] [--work KIND...] [--logs FOLDER]

It needs root, iproute2, nftables and `make servers`.
"""

import argparse
import os
import shutil
import subprocess
import sys
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.hosts.faults import FAULTS, Fault
from benchmarks.hosts.network import ISOLATED, obstacle
from benchmarks.hosts.trial import Outcome, Trial
from benchmarks.hosts.workloads import WORKLOADS
from tests.servers import ROOT

RECOVERY, NOTICE, LOOKUP = 120, 60, 5
"""The most seconds for jobs to end after the healing, to name a bad worker, and for a lookup."""


def misses(fault: Fault, outcome: Outcome) -> list[str]:
    # Short jobs may end without having needed that worker.
    unnamed = fault.hosts[0] == "dask-1" and (outcome.named or outcome.duration) > NOTICE
    missed = {
        f"the jobs took over {RECOVERY} s": outcome.recovery > RECOVERY,
        f"the worker wasn't named in {NOTICE} s": unnamed,
        f"a lookup took over {LOOKUP} s": outcome.slowest_lookup > LOOKUP,
    }
    return [f"{fault.name}: {target}" for target, is_missed in missed.items() if is_missed]


def run_trial(options: argparse.Namespace) -> bool:
    trial, kinds, missed = Trial(options.inside, options.seed), options.work, []
    print(
        "| Fault | Work | Struck in | Attempts | Ended after the healing | Worker named after "
        "| Lookups | Slowest |\n|---|---|---|---|---|---|---|---|"
    )
    for number, name in enumerate(options.faults or FAULTS, options.seed):
        fault, kind = FAULTS[name], kinds[number % len(kinds)]
        found = trial.survive(fault, kind, options.seconds)
        cells = [
            *(f"`{name}`", kind, found.stage, ", ".join(map(str, found.attempts))),
            f"{found.recovery:.0f} s" if found.recovery > 0 else "Before it",
            "" if found.named is None else f"{found.named:.0f} s",
            *(f"{found.lookups:,}", f"{found.slowest_lookup:.2f} s"),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        missed += [] if options.untimed else misses(fault, found)
    trial.check_whole()
    print("\nEvery job ended rightly and once, and every lookup was answered.", *missed, sep="\n")
    return not missed


def run_isolated(options: argparse.Namespace) -> int:
    if reason := obstacle():
        sys.exit(f"Can't run: {reason}.")
    own = {name: value for name, value in os.environ.items() if name[:4] != "AWS_"}
    with TemporaryDirectory(prefix="hopline-", ignore_cleanup_errors=True) as name:
        (folder := Path(name)).chmod(0o755)  # for PostgreSQL's user
        command = [sys.executable, "-m", "benchmarks.hosts", *sys.argv[1:], f"--inside={folder}"]
        status = subprocess.run([*ISOLATED, *command], cwd=ROOT, env=own).returncode
        for log in folder.glob("*/*log"):
            if options.logs:
                options.logs.mkdir(parents=True, exist_ok=True)
                shutil.copy(log, options.logs / f"{log.parent.name}.log")
            elif status:
                end = log.read_text(errors="replace")[-3000:]
                print(f"\nThe log of {log.parent.name} ends:\n{end}", file=sys.stderr)
    return status


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.hosts", description=__doc__.split("\n")[0]
    )
    parser.add_argument("faults", nargs="*", help=f"default: all of {', '.join(FAULTS)}")
    parser.add_argument("--seconds", type=float, default=45, help="how long each fault lasts")
    parser.add_argument("--work", nargs="+", choices=WORKLOADS, default=[*WORKLOADS])
    parser.add_argument("--seed", type=int, default=0, help="picks the data, work and stages")
    parser.add_argument("--untimed", action="store_true", help="fail only on a wrong outcome")
    parser.add_argument("--logs", type=Path, help="a folder for each host's log")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := [name for name in options.faults if name not in FAULTS]:
        parser.error(f"There is no fault {unknown[0]}. Choose among {', '.join(FAULTS)}.")
    if not options.inside:
        sys.exit(run_isolated(options))
    passed = False
    try:
        passed = run_trial(options)
    except BaseException:
        traceback.print_exc()
    sys.stdout.flush()
    os._exit(not passed)  # which ends every host, whatever threads are still waiting on one


main()
