"""A message for the command line, put in the terms of whoever sent the job.

They know their files by the names they gave, and options as the fields of the job's body.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from hopline.errors import InputError
from hopline.specs.base import Spec
from hopline.specs.request import BaseRequest, option_name
from hopline.specs.requests import REQUESTS, RunRequest
from hopline.storage.jobs.uploads import SCHEME, own_name, upload_key
from hopline.workers.jobs.inputs import InputSandbox
from hopline.workers.tables.databases.addresses import splits

_FLAG = r"(?<![\w-])(?<!server's )--(?P<flag>[a-z][a-z0-9]*(?:-[a-z0-9]+)*)"
_QUOTED = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")"""
_NOTHING = "(?!)"
_SERVER_FLAGS = ("memory", "store", "workers", "device", "scheduler", "data-root", "s3-prefix")


class Reworded(NamedTuple):
    detail: str
    fields: list[str]
    """Those of the body that it is about, such as `graph.edges`."""


@dataclass(frozen=True)
class Wording:
    body: dict[str, Any]
    sandbox: InputSandbox
    spec: type[Spec] | None = None
    """That of a body that is not a job's."""

    def reword(self, message: str) -> Reworded:
        spec = self.spec or REQUESTS.get(str(self.body.get("kind")), RunRequest)
        own, fields = _fields_by_flag(spec), []
        # On S3 the store's own address ends in a slash, as if a file's name were to follow.
        store = self.sandbox.files.url("").rstrip("/")
        message = re.sub(rf"{re.escape(store)}/(?!\.?\w)", lambda _: store, message)
        files = {path: named for path, named in self._files().items() if path in message}
        paths = "|".join(map(re.escape, sorted(files, key=len, reverse=True))) or _NOTHING

        def file(found: re.Match[str]) -> str:
            field, name = files[found[0]]
            fields.append(field)
            return name

        def replace(found: re.Match[str]) -> str:
            if not (flag := found["flag"]):
                # What is quoted is the user's own text, unless a library has quoted a path.
                return re.sub(paths, file, found[0])
            fields.append(own.get(flag, ""))
            # A remedy may lie in an earlier command, as when training suggests another --scale.
            if field := own.get(flag) or _fields_by_flag(RunRequest).get(flag):
                return f"`{field}`"
            return f"the server's --{flag}" if flag in _SERVER_FLAGS else found[0]

        detail = re.sub(f"{paths}|{_FLAG}|{_QUOTED}", replace, message)
        return Reworded(detail, [*dict.fromkeys(filter(None, fields))])

    def _files(self) -> dict[str, tuple[str, str]]:
        """By what the server calls a file or a folder: its field, and what the sender calls it."""
        root, store = (self.sandbox.roots.data_root or "").rstrip("/"), self.sandbox.files
        whole_store = store.url("").rstrip("/")
        files = {f"{whole_store}/": ("", ""), whole_store: ("", "the store")}
        if root:
            files[f"{root}/"] = ("", "")
        for field, text in _texts(self.body):
            if text.startswith(SCHEME):
                for file, _ in splits(text):
                    with suppress(InputError):
                        files[store.url(upload_key(file))] = field, own_name(file)
            elif text and field not in ("kind", "name"):
                whole = text.startswith("/") or "://" in text
                files[text if whole else f"{root}/{text}"] = field, text
        return files


def _texts(value: Any, field: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _texts(inner, f"{field}.{key}".lstrip("."))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, field)
    elif isinstance(value, str):
        yield field, value


def _fields_by_flag(body: type[Spec]) -> dict[str, str]:
    fields = {option_name(body, field): field for field in body.model_fields}
    for group, spec in (body.groups() if issubclass(body, BaseRequest) else {}).items():
        fields |= {option_name(spec, field): f"{group}.{field}" for field in spec.model_fields}
    return {option.replace("_", "-"): field for option, field in fields.items()}
