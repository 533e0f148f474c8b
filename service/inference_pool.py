"""The threads that score and explain, so that lookups never wait behind that work."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

from hopline.workers.inference.answers import Answers
from hopline.workers.inference.lookups import Lookup

_THREADS = 4
"""With `--max-edges`, this bounds the memory that requests can take."""
_MAX_OPEN = 8


class InferencePool:
    def __init__(self) -> None:
        self._open = lru_cache(_MAX_OPEN)(Answers)
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="hopline-answer")

    async def run(self, lookup: Lookup, question: Callable[[Answers], bytes]) -> bytes:
        """`question` of the version that `lookup` is, whichever is live by the time it runs."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, lambda: question(self._open(lookup)))
