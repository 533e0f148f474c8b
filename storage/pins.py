"""How a running command or job tells `gc` what it needs: `pins/ID.json`."""

import os
import socket
import threading
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from hopline.errors import DamagedStoreError, HoplineError, UnavailableError
from hopline.storage.backends.files import Files
from hopline.storage.manifests import Manifest
from hopline.storage.versions import encode_manifest, read_manifest

PINS = "pins"
_RENEWAL = timedelta(minutes=1)
_EXPIRY = timedelta(minutes=15)
_PAUSE = 0.05


class PinRecord(Manifest):
    """`created` is when it was last renewed."""

    machine: str
    pid: int
    held: list[str]
    """Prefixes of the store, and digests of graphs whose feature sets are needed."""
    removing: list[str] = []
    """The prefixes of feature sets that `gc` may be removing."""

    def is_alive(self) -> bool:
        if self.machine == _machine():
            try:
                return bool(psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE)
            except psutil.NoSuchProcess:
                return False
        return datetime.now(UTC) - self.created < _EXPIRY


class Pin:
    """This process's pin. Nothing is written until something is held."""

    def __init__(self, files: Files, removing: bool = False) -> None:
        """With `removing`, it tells others of what `gc` is about to remove."""
        self._files, self._removing = files, removing
        self._key = f"{PINS}/{uuid.uuid4().hex}.json"
        self._held: set[str] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._renew, name="hopline-pin", daemon=True).start()

    def hold(self, *names: str) -> None:
        with self._lock:
            if not self._closed.is_set() and not self._held.issuperset(names):
                self._write(self._held | set(names))

    def check(self) -> None:
        """Raise if `gc` has taken this process for dead, and so may have removed its files."""
        if self._held and not self._files.exists(self._key) and not self._closed.is_set():
            raise UnavailableError(
                "This run was silent for so long that gc removed its files. Run it again."
            )

    def close(self) -> None:
        with self._lock, suppress(OSError, HoplineError):
            self._closed.set()
            if self._held:
                self._files.remove(self._key)

    def _renew(self) -> None:
        while not self._closed.wait(_RENEWAL.total_seconds()):
            with self._lock, suppress(OSError, HoplineError):
                if self._held and not self._closed.is_set():
                    self._write(self._held)

    def _write(self, held: set[str]) -> None:
        self.check()
        kept, removed = ([], sorted(held)) if self._removing else (sorted(held), [])
        record = PinRecord(machine=_machine(), pid=os.getpid(), held=kept, removing=removed)
        # Creating it finds a file system that can't hold a store before any work is done.
        write = self._files.replace if self._held else self._files.create
        write(self._key, encode_manifest(record))
        self._held = held


def read_pins(files: Files) -> dict[str, PinRecord]:
    """A damaged pin is an error while its run may be alive, and after that holds nothing."""
    pins = {}
    for file in files.walk(PINS):
        try:
            record = file.key.endswith(".json") and read_manifest(files, file.key, PinRecord)
        except DamagedStoreError:
            written = datetime.fromtimestamp(file.modified, UTC)
            if (record := PinRecord(created=written, machine="", pid=0, held=[])).is_alive():
                raise
        if record:
            pins[file.key] = record
    return pins


def await_removal(files: Files, name: str) -> None:
    """Return once no `gc` is removing this feature set. If it is held, none will begin to."""
    with suppress(DamagedStoreError):  # a damaged pin stops gc
        while any(name in pin.removing and pin.is_alive() for pin in read_pins(files).values()):
            time.sleep(_PAUSE)


def _machine() -> str:
    """Equal for two processes only if a pid means the same to both."""
    boot, pids = Path("/proc/sys/kernel/random/boot_id"), Path("/proc/self/ns/pid")
    if boot.exists() and pids.exists():
        return f"{socket.gethostname()} {boot.read_text().strip()} {pids.readlink()}"
    return socket.gethostname()
