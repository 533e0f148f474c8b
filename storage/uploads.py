"""Files sent to the API for jobs to read: `uploads/ID/NAME`, addressed as `upload://ID/NAME`."""

import re
import uuid

from hopline.errors import InputError

UPLOADS = "uploads"
SCHEME = "upload://"
_ADDRESS = re.compile(rf"{SCHEME}([0-9a-f]{{32}}/[A-Za-z0-9][A-Za-z0-9._-]*)")


def new_address(filename: str) -> str:
    """The name is kept for its suffix and for messages, with only safe characters."""
    if re.search(r"[/\\\x00-\x1f]", filename) or not filename.strip("."):
        raise InputError(f"{filename!r} can't name an upload. Give a file's name, with no folder.")
    name = re.sub(r"[^A-Za-z0-9._-]", "_", filename)
    return f"{SCHEME}{uuid.uuid4().hex}/{name if name[0].isalnum() else 'file' + name}"


def upload_key(address: str) -> str:
    if not (match := _ADDRESS.fullmatch(address)) or len(address) > 300:
        raise InputError(f"{address[:200]!r} is not an address that POST /v1/uploads gave.")
    return f"{UPLOADS}/{match[1]}"
