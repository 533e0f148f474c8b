"""Hosts as Linux namespaces: each has its own network, name and folder.

They lie inside one more set of namespaces, with the program that makes them. None has a name or a
route to the outside, and the kernel removes them all, with every process, when that program ends.
"""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.servers import PATH, program

ISOLATED = [
    *("setpriv", "--pdeathsig=KILL", "unshare", "--net", "--mount", "--ipc", "--pid"),
    *("--mount-proc", "--fork", "--kill-child"),
]
"""The start of a command that may make a `Network`."""
_SUBNET = "10.77.0"
_TOOLS = {"ip": "iproute2", "nft": "nftables"} | dict.fromkeys(
    ("unshare", "nsenter", "setpriv"), "util-linux"
)
# The host keeps its own folder, and an empty disk hides the others'.
_BOOT = """
mount -t tmpfs tmpfs "$1"; mkdir "$1/$2"; mount --no-canonicalize --bind . "$1/$2"; cd "$1/$2"
mount -t tmpfs tmpfs /dev/shm; hostname "$2"
ip link set lo up; echo ready; exec sleep infinity
"""
_FILTER = """
add table ip faults
add set ip faults cut { type ipv4_addr; }
add chain ip faults input { type filter hook input priority 0; }
add rule ip faults input ip saddr @cut drop
"""


def obstacle() -> str | None:
    """Why no hosts can be made here, if that is so."""
    if os.geteuid():
        return "making network namespaces takes root"
    for tool, package in _TOOLS.items():
        if not shutil.which(tool, path=PATH):
            return f"{tool} is missing: install {package}"
    script = (
        'ip link add type bridge; ip link add type veth; mount -t tmpfs tmpfs /dev/shm; nft "$0"'
    )
    trial = subprocess.run(
        [*ISOLATED, "sh", "-ec", script, _FILTER], capture_output=True, text=True
    )
    return f"network namespaces can't be made: {trial.stderr.strip()}" if trial.returncode else None


def _run(*command: object) -> None:
    subprocess.run([*map(str, command)], check=True)


@dataclass(frozen=True)
class Host:
    address: str
    folder: Path
    under: list[str]
    """The start of a command that runs there."""


class Network:
    """A switch, at which this process is the first address."""

    def __init__(self, folder: Path) -> None:
        if os.getpid() != 1:
            raise RuntimeError("A network is made only by a command that starts with ISOLATED.")
        self._folder, self.hosts = folder, dict[str, Host]()
        _run("ip", "link", "set", "lo", "up")
        # Without an address of its own, a bridge changes it as hosts are added.
        _run("ip", "link", "add", "switch", "address", "02:00:00:00:00:01", "up", "type", "bridge")
        _run("ip", "address", "add", f"{_SUBNET}.1/24", "dev", "switch")

    def add(self, name: str) -> Host:
        (folder := self._folder / name).mkdir()
        boot = [
            "unshare",
            "--net",
            "--mount",
            "--uts",
            "sh",
            "-ec",
            _BOOT,
            "sh",
            self._folder,
            name,
        ]
        machine = subprocess.Popen(boot, cwd=folder, stdout=subprocess.PIPE, text=True)
        assert machine.stdout.readline() == "ready\n", f"{name} didn't start"
        under = [program("nsenter"), f"--target={machine.pid}", "--net", "--mount", "--uts", "--wd"]
        under += ["env", f"TMPDIR={folder}", f"HOME={folder}"]
        host = self.hosts[name] = Host(f"{_SUBNET}.{len(self.hosts) + 2}", folder, under)
        far_end = ["peer", "name", "eth0", "netns", machine.pid]
        _run("ip", "link", "add", f"to-{name}", "up", "master", "switch", "type", "veth", *far_end)
        _run(*under, "ip", "address", "add", f"{host.address}/24", "dev", "eth0")
        _run(*under, "ip", "link", "set", "eth0", "up")
        _run(*under, "nft", _FILTER)
        seen = subprocess.check_output([*under, "ls", self._folder], text=True).split()
        assert seen == [name], f"{name} sees the folders {seen}"
        return host

    def cut(self, one: str, other: str) -> None:
        """Their packets to each other vanish, so neither is told."""
        self._filter("add", one, other)

    def heal(self, one: str, other: str) -> None:
        self._filter("delete", one, other)

    def _filter(self, verb: str, *names: str) -> None:
        ends = [self.hosts[name] for name in names]
        for here, there in (ends, ends[::-1]):
            _run(*here.under, "nft", f"{verb} element ip faults cut {{ {there.address} }}")
