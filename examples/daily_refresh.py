"""Update a served model with today's rows, and roll back if a check of your own fails.

    python examples/daily_refresh.py MODEL --edges E --nodes N [--check COMMAND]

The gates hold a bad version back. Once a version is live, COMMAND can test whatever depends on it.
The exit status is 0 if the new version stays live, and 1 if the old one serves.
"""

import argparse
import os
import shlex
import subprocess
import sys

import hopline


def refresh(client: hopline.Client, options: argparse.Namespace) -> bool:
    name = options.model
    old = client.model(name)["version"]
    changes = {"edges": client.upload(options.edges), "nodes": client.upload(options.nodes)}
    job = client.submit("update", name, version=options.version, **changes)
    result = client.wait(job)["result"]
    for warning in result["warnings"]:
        print(f"Warning: {warning}")
    if result["held_back"]:
        failed = " ".join(check["detail"] for check in result["checks"] if not check["passed"])
        print(f"Held back. {failed} Version {old} stays live.")
        return False

    healthy = False
    try:
        healthy = not options.check or subprocess.call(shlex.split(options.check)) == 0
    finally:  # a check that can't start, or is interrupted, has not passed
        if not healthy:
            client.live(name, old)
            print(f"The check failed. Rolled back to version {old}.")
    if healthy:
        print(f"Version {result['live_version']} is live.")
    return healthy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("--edges", required=True, help="today's new edges")
    parser.add_argument("--nodes", required=True, help="today's new and changed nodes")
    parser.add_argument("--url", default="http://localhost:8000")
    parser.add_argument("--version", type=int, help="what to build on, after one was held back")
    parser.add_argument("--check", help="a command that must succeed once the version is live")
    options = parser.parse_args()
    with hopline.Client(options.url, token=os.environ.get("HOPLINE_TOKEN")) as client:
        sys.exit(0 if refresh(client, options) else 1)


if __name__ == "__main__":
    main()
