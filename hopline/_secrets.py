"""Keeping secrets out of text that is logged, stored or sent to a client."""

import os
import re

_VARIABLES = (
    "HOPLINE_TOKEN",
    "HOPLINE_READ_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "PGPASSWORD",
)
_IN_URL = re.compile(r"(://[^/:@\s]{0,256}:)\S{1,1024}(?=@)|(password=)[^&\s]+")
_CUT_SHORT = re.compile(
    r"(?i)(postgres(?:ql)?(?:\+\w{1,32})?://[^/:@\s\[]{0,256}:)"
    r"(?!\*\*\*@|\d{1,5}(?:[/?#,]|['\":.,)]*(?:\s|$)))"
    r"\S+?(?=['\"]?[.,]?(?:\s|$))"
)
"""A message may cut an address before its @. Whatever follows the colon and is no port goes."""
_SHORTEST = 6  # hiding a shorter value would garble ordinary words, and so give it away


def redact(text: str) -> str:
    for name in _VARIABLES:
        if len(secret := os.environ.get(name, "")) >= _SHORTEST:
            text = text.replace(secret, "***")
    return hide_passwords(text)


def hide_passwords(text: str) -> str:
    """Those that URLs hold."""
    return _CUT_SHORT.sub(r"\1***", _IN_URL.sub(r"\1\2***", text))
