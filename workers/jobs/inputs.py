"""What a job may read: uploads, the data root, and the listed S3 prefixes and databases."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hopline.errors import InputError
from hopline.specs.inputs import with_addresses
from hopline.specs.request import BaseRequest
from hopline.storage.backends.files import Files
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.uploads import SCHEME, UPLOADS, upload_key
from hopline.workers.tables.databases.addresses import Database, DatabaseAddress, on_server, splits

_WILDCARD = re.compile(r"[*?[]")


class ForbiddenError(InputError):
    """A job names a file that jobs may not read."""


@dataclass(frozen=True)
class InputSandbox:
    roots: InputRoots
    files: Files
    """The store, which holds the uploads."""
    logins: tuple[Database, ...] = ()
    """The source databases as this process was given them, with any passwords."""

    def resolve(self, request: BaseRequest) -> BaseRequest:
        """`request` with full addresses. Raises if one is out of reach, or plainly missing."""
        return with_addresses(request, self.locate)

    def check(self, address: str) -> None:
        """Raise unless a job may read at this full address."""
        uploads = self.files.url(UPLOADS)
        if location := on_server(address):
            self._listed(location.database)
            return
        if address.startswith("s3://"):
            prefixes = (prefix.rstrip("/") + "/" for prefix in (*self.roots.s3_prefixes, uploads))
            listed = [prefix for prefix in prefixes if f"{address}/".startswith(prefix)]
            if ".." in address.split("/") or not listed:
                raise ForbiddenError(
                    f"A job may not read {address}. The server's --s3-prefix must list it."
                )
            _refuse_hidden(address, address.removeprefix(max(listed, key=len)).split("/"))
            return
        real = Path(os.path.realpath(address))
        if real.is_relative_to(uploads):
            return
        if not real.is_relative_to(root := self._data_root(address)):
            raise ForbiddenError(
                f"A job may not read {address}: with links followed, it lies outside the server's "
                "--data-root. Move it there, or send it to POST /v1/uploads."
            )
        # Both where it really lies, and what it is called.
        for path in (real, Path(os.path.normpath(address))):
            if path.is_relative_to(root):
                _refuse_hidden(address, path.relative_to(root).parts)

    def locate(self, address: str) -> str:
        """The full address. Raises if it is out of reach, or plainly missing."""
        if address.startswith(SCHEME):
            return self._upload(address)
        if location := on_server(address):
            return DatabaseAddress(self._listed(location.database), location.table).with_password()
        if not address or not address.isprintable() or len(address) > 4096:
            raise InputError(f"{address[:200]!r} is not a path. Check its spelling.")
        if address.startswith("s3://"):
            self.check(address)
            return address
        if "://" in address:
            raise ForbiddenError("A job reads only paths, uploads, s3:// and postgresql://.")
        path = str(Path(self._data_root(address), address))
        self.check(path)
        is_glob = _WILDCARD.search(address)
        # Even the search of a glob, or for the file before a #, must stay inside.
        if (is_glob or "#" in address) and ".." in re.split("[/#]", address):
            raise ForbiddenError(f"{address} may not hold '..', since it has a wildcard or a #.")
        files = [file for file, table in splits(path) if table and os.path.isfile(file)]  # noqa: PTH113
        for file in files:
            self.check(file)
        if not (is_glob or files or os.path.exists(path)):  # noqa: PTH110 - never raises
            raise InputError(
                f"There is no file at {address}. A job's paths start at the server's --data-root."
            )
        return path

    def _data_root(self, address: str) -> str:
        if self.roots.data_root is None:
            raise ForbiddenError(
                f"A job may not read {address}, as the server's --data-root is not set. Send it to "
                "POST /v1/uploads, or set that to a folder that holds only data."
            )
        return self.roots.data_root

    def _upload(self, address: str) -> str:
        for file, table in splits(address):
            with suppress(InputError):
                if self.files.exists(key := upload_key(file)):
                    return self.files.url(key) + (f"#{table}" if table else "")
        upload_key(address)
        raise InputError(f"There is no upload at {address}. Upload the file again.")

    def _listed(self, wanted: Database) -> Database:
        """A job may leave out the URL's parameters, and can set none of its own."""
        for address in sorted(self.roots.databases):
            if wanted.address in (address, address.partition("?")[0]):
                own = (login for login in self.logins if login.address == address)
                return next(own, Database("postgresql", address))
        raise ForbiddenError(
            f"A job may not read {wanted.address}. The server's --source-database must list it, "
            "with the same user, host and name."
        )


def _refuse_hidden(address: str, names: Iterable[str]) -> None:
    if any(name.startswith(".") for name in names):
        raise ForbiddenError(
            f"A job may not read {address}, as no file or folder whose name starts with a dot is "
            "read. Rename it, or send it to POST /v1/uploads."
        )


def source_databases(urls: Iterable[str]) -> tuple[Database, ...]:
    """Those that `--source-database` gives."""
    found = [on_server(url.strip()) for url in urls]
    if not all(one and not one.table for one in found):
        raise InputError(
            "--source-database takes postgresql://USER@HOST/NAME, with no #TABLE. Jobs read SQLite "
            "and DuckDB files under --data-root without it."
        )
    return tuple(one.database for one in found if one)
