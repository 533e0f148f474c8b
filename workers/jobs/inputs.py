"""What a job may read: uploads, paths under the data root, and the listed S3 prefixes."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from hopline.errors import InputError
from hopline.specs.graph import GraphSpec
from hopline.specs.request import BaseRequest
from hopline.specs.updating import UpdateRequest
from hopline.storage.backends.files import Files
from hopline.storage.jobs.job import InputRoots
from hopline.storage.jobs.uploads import SCHEME, UPLOADS, upload_key

R = TypeVar("R", bound=BaseRequest)

_WILDCARD = re.compile(r"[*?[]")


class ForbiddenError(InputError):
    """A job names a file that jobs may not read."""


@dataclass(frozen=True)
class InputSandbox:
    roots: InputRoots
    files: Files
    """The store, which holds the uploads."""

    def resolve(self, request: R) -> R:
        """`request` with full addresses. Raises if one is out of reach, or plainly missing."""
        if isinstance(request, UpdateRequest):
            return request.with_addresses(self.locate)
        groups = {key: value for key, value in request if isinstance(value, GraphSpec)}
        return request.model_copy(
            update={key: spec.with_addresses(self.locate) for key, spec in groups.items()}
        )

    def check(self, address: str) -> None:
        """Raise unless a job may read at this full address."""
        uploads = self.files.url(UPLOADS)
        if address.startswith("s3://"):
            prefixes = (prefix.rstrip("/") + "/" for prefix in (*self.roots.s3_prefixes, uploads))
            if ".." in address.split("/") or not f"{address}/".startswith(tuple(prefixes)):
                raise ForbiddenError(
                    f"A job may not read {address}. The server's --s3-prefix must list it."
                )
            return
        real = Path(os.path.realpath(address))
        if not any(real.is_relative_to(root) for root in (self.roots.data_root, uploads)):
            raise ForbiddenError(
                f"A job may not read {address}: with links followed, it lies outside the server's "
                "--data-root. Move it there, or send it to POST /v1/uploads."
            )

    def locate(self, address: str) -> str:
        """The full address. Raises if it is out of reach, or plainly missing."""
        if address.startswith(SCHEME):
            if not self.files.exists(key := upload_key(address)):
                raise InputError(f"There is no upload at {address}. Upload the file again.")
            return self.files.url(key)
        if not address or not address.isprintable() or len(address) > 4096:
            raise InputError(f"{address[:200]!r} is not a path. Check its spelling.")
        if address.startswith("s3://"):
            self.check(address)
            return address
        if "://" in address:
            raise ForbiddenError("A job reads only paths, uploads and s3:// addresses.")
        path = str(Path(self.roots.data_root, address))
        self.check(path)
        if _WILDCARD.search(address):
            # Even the search of a glob must stay inside.
            if ".." in address.split("/"):
                raise ForbiddenError(f"The glob {address} may not hold '..'.")
        elif not os.path.exists(path):  # noqa: PTH110 - never raises
            raise InputError(
                f"There is no file at {address}. A job's paths start at the server's --data-root."
            )
        return path
