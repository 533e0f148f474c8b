"""Files sent to the API for jobs to read, addressed as `upload://ID/NAME`.

The address has the name that the file was sent with. It is stored as `uploads/ID/SAFE`, where SAFE
is that name in characters that suit any file system.
"""

import re
import uuid

from hopline.errors import InputError

UPLOADS = "uploads"
SCHEME = "upload://"
_NAME = r"(?!\.+\Z)[^/\\\x00-\x1f\x7f-\x9f]{1,204}"
_ADDRESS = re.compile(rf"{SCHEME}([0-9a-f]{{32}})/({_NAME})")


def new_address(filename: str) -> str:
    if not re.fullmatch(_NAME, filename):
        raise InputError(f"{filename!r} can't name an upload. Give a file's name, with no folder.")
    return f"{SCHEME}{uuid.uuid4().hex}/{filename}"


def upload_key(address: str) -> str:
    if not (match := _ADDRESS.fullmatch(address)):
        raise InputError(f"{address[:200]!r} is not an address that POST /v1/uploads gave.")
    safe = re.sub(r"[^A-Za-z0-9._-]", "_", match[2])
    return f"{UPLOADS}/{match[1]}/{safe if safe[0].isalnum() else 'file' + safe}"


def own_name(address: str) -> str:
    return address.rpartition("/")[2]
