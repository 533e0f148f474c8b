"""The client's requests: sent again while that may help, and refusals raised as errors."""

import random
import re
from collections.abc import Callable
from contextlib import suppress
from io import IOBase
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

import httpx

from hopline._api.notebook import Shown
from hopline._output_files import save_pieces
from hopline._secrets import redact
from hopline.errors import HoplineError, InputError, NotFoundError, UnavailableError

T = TypeVar("T")

# A full queue, a server whose database or store is away, and a proxy whose server is.
_PASSING = (429, 502, 503, 504)
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30


class Connection:
    """Any request may be sent twice, so only those that this can't harm belong here."""

    def __init__(self, url: str, token: str | None, timeout: float, retries: int) -> None:
        if token and not re.fullmatch(r"[!-~]+", token):
            raise InputError("A token holds only printable ASCII, with no spaces or line breaks.")
        if retries < 0:
            raise InputError(f"retries must be 0 or more, but it is {retries}.")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = httpx.Client(base_url=_checked(url), headers=headers, timeout=timeout)
        self._url, self._retries = redact(url), retries

    def close(self) -> None:
        self._http.close()

    def send(
        self, method: str, path: str, query: dict[str, Any] | None = None, **request: Any
    ) -> Any:
        """The answer's JSON. `request` has keywords for httpx. A file as `content` is rewound."""
        return self._exchange(self._json, method, path, query, **request)

    def download(self, path: str, query: dict[str, Any], target: Path) -> httpx.Headers:
        """Save the answer as it arrives. One that breaks off is asked for again from its start."""

        def save(response: httpx.Response) -> httpx.Headers:
            save_pieces(response.iter_bytes(), target)
            return response.headers

        return self._exchange(save, "GET", path, query)

    def _exchange(
        self,
        read: Callable[[httpx.Response], T],
        method: str,
        path: str,
        query: dict[str, Any] | None,
        **request: Any,
    ) -> T:
        given = {key: value for key, value in (query or {}).items() if value is not None}
        for attempt in range(self._retries + 1):
            pause = _FIRST_PAUSE * 2 ** min(attempt, 10) * random.uniform(1, 1.5)
            if isinstance(file := request.get("content"), IOBase):
                file.seek(0)
            try:
                with self._http.stream(method, path, params=given, **request) as response:
                    if response.is_success:
                        return read(response)
                    response.read()
            except httpx.TransportError as error:
                failure = f"No answer from {self._url}: {error}. Is `hopline serve` running there?"
            else:
                if response.status_code not in _PASSING:
                    raise self._refusal(response)
                failure = self._detail(response)
                if (asked := response.headers.get("Retry-After", "")).isdecimal():
                    pause = max(pause, int(asked))
            if attempt < self._retries:
                sleep(min(pause, _LONGEST_PAUSE))
        raise UnavailableError(failure)

    def _json(self, response: httpx.Response) -> Any:
        response.read()
        with suppress(ValueError):
            return Shown(answer) if isinstance(answer := response.json(), dict) else answer
        raise self._refusal(response)

    def _refusal(self, response: httpx.Response) -> HoplineError:
        if response.status_code == 404:
            return NotFoundError(self._detail(response))
        return (InputError if response.is_client_error else HoplineError)(self._detail(response))

    def _detail(self, response: httpx.Response) -> str:
        with suppress(ValueError, LookupError, TypeError):
            return str(response.json()["detail"])
        status = f"{response.status_code} {response.reason_phrase}"
        return f"{self._url} gave {status}, and not Hopline's JSON: {response.text[:200]!r}"


def _checked(url: str) -> httpx.URL:
    with suppress(httpx.InvalidURL):
        if (parsed := httpx.URL(url)).scheme in ("http", "https") and parsed.host:
            return parsed
    raise InputError(f"{redact(url)!r} is no server's URL. Write it as http://localhost:8000.")
