"""Follow the Dockerfile with chroot, where there is no Docker, and run check.py in the result.

    debootstrap --variant=minbase --include=ca-certificates,python3-venv,python-is-python3 \\
        bookworm BASE
    python tests/install/image.py BASE [ARG=VALUE ...]

It needs root. BASE stands in for python:3.11-slim, and each stage is a copy of it, beside it.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from string import Template

ROOT = Path(__file__).resolve().parents[2]
MOUNTS = 'mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; exec chroot "$@"'


class Stage:
    def __init__(self, base, name):
        self.root, self.folder, self.user = base.with_name(f"{base.name}-{name}"), "/", "0"
        self.env = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "LANG": "C.UTF-8"}
        self.root.mkdir()
        copy(f"{base}/.", self.root)

    def path(self, inside):
        return self.root / Path(self.folder, inside).relative_to("/")

    def run(self, script):
        private = ["unshare", "--mount", "sh", "-ec", MOUNTS, self.root]
        inside = [f"--userspec={self.user}:{self.user}", self.root, "sh", "-c"]
        subprocess.run([*private, *inside, f"cd {self.folder}; {script}"], env=self.env, check=True)

    def set(self, assignments):
        for name, _, value in (one.partition("=") for one in assignments):
            self.env[name] = Template(value).substitute(self.env)


def copy(*paths):
    subprocess.run(["cp", "--archive", *paths], check=True)


def build(base, arguments):
    """The last stage."""
    stages, text = {}, (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    context = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M)
    for word, rest in re.findall(r"^([A-Z]+) (.*)", text, re.M):
        match word, *shlex.split(rest):
            case "FROM", _, *named:
                name = named[-1] if named else "image"
                stage = stages[name] = Stage(base, name)
            case "ENV", *assignments:
                stage.set(assignments)
            case "ARG", default:
                stage.set([default, *arguments])
            case "RUN", *_:
                stage.run(rest)
            case "USER", user:
                stage.user = user
            case "WORKDIR", folder:
                stage.folder = folder
                stage.path(".").mkdir(exist_ok=True)
            case "COPY", ".", target:
                copy(*(ROOT / name for name in context), stage.path(target))
            case "COPY", source, target:
                copy(ROOT / source, stage.path(target))
            case "COPY", earlier, source, target:
                copy(stages[earlier.removeprefix("--from=")].path(source), stage.path(target))
    return stage


if __name__ == "__main__":
    image = build(Path(sys.argv[1]).resolve(), sys.argv[2:])
    copy(ROOT / "tests/install/check.py", image.path("."))
    image.run("python check.py")
