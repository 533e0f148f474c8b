"""The one S3 client, for stores and inputs. The AWS_* variables give the endpoint and the keys."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache

from obstore import exceptions
from obstore.store import S3Store

from hopline._secrets import redact
from hopline.errors import HoplineError, UnavailableError

_RETRIES = 100
RETRY_SECONDS = 30
_CODE = re.compile(r"<Code>(\w+)</Code>")
_STATUS = re.compile(r"status code: (\d{3}[\w ]*)")
_SYSTEM = re.compile(r'(?:message|error): "([^"]+)"')
_FULL = re.compile(r"\b507\b.Insufficient|StorageFull|QuotaExceeded")


class S3RefusalError(HoplineError):
    """The server answered that the bucket is absent, or that these keys may not use it."""


@contextmanager
def s3_client(bucket: str, url: str) -> Iterator[S3Store]:
    """A failed request raises one of Hopline's errors or an OSError, and names `url`."""
    settings = frozenset((name, os.environ[name]) for name in os.environ if name[:4] == "AWS_")
    try:
        yield _connect(bucket, settings, _RETRIES)
    except FileNotFoundError as error:
        if "NoSuchBucket" in str(error):
            raise S3RefusalError(f"There is no bucket {bucket!r}. Create it first.") from None
        raise FileNotFoundError(errno.ENOENT, "No such object", url) from None
    except exceptions.BaseError as error:
        raise _translated(error, url) from None


@lru_cache(16)
def _connect(bucket: str, settings: frozenset[tuple[str, str]], retries: int) -> S3Store:
    """obstore reads the variables itself. `settings` only makes a change of them count."""
    return S3Store(
        bucket,
        # HTTP is used only where the endpoint says so. A large file may be slow, if it moves.
        client_options={"allow_http": True, "timeout": "1h", "read_timeout": "5m"},
        retry_config={
            "max_retries": retries,
            "retry_timeout": timedelta(seconds=RETRY_SECONDS),
            "backoff": {
                "init_backoff": timedelta(seconds=0.1),
                "max_backoff": timedelta(seconds=2),
                "base": 2,
            },
        },
    )


def _translated(error: Exception, url: str) -> Exception:
    if isinstance(error, exceptions.PermissionDeniedError | exceptions.UnauthenticatedError):
        # The server's own words quote the key and the signature.
        return S3RefusalError(
            f"S3 refused access to {url}. Check the AWS_* variables and the policy."
        )
    if _FULL.search(str(error)):
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), url)
    return UnavailableError(
        f"Can't reach S3 for {url}: {redact(_cause(str(error)))}. Check that it is up, that this "
        "machine can connect to it, and the AWS_* variables."
    )


def _cause(text: str) -> str:
    """obstore gives a line about its retries, and then the cause, deep in a dump of its records."""
    if answered := _CODE.search(text) or _STATUS.search(text):
        return f"it answered {answered[1].strip()}"
    if "kind: Timeout" in text:
        return "it didn't answer in time"
    if system := _SYSTEM.findall(text):
        return f"the connection failed ({system[-1]})"
    if "reqwest::Error" in text:
        return "the connection failed"
    return text.partition("\n")[0].rstrip(".")
