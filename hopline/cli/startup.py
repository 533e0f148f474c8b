"""Starting and ending quickly. On a small graph, these take longer than the work."""

import atexit
import gc
from functools import cache


@cache
def load_commands() -> None:
    """Import all that computes, and keep the garbage collector off what the modules define.

    That lives until the end. The collector would search it many times as the modules load, and
    several times more as the process exits.
    """
    gc.disable()
    try:
        import dask.threaded  # noqa: F401

        import hopline._api.session
        import hopline.workers.commands.pipeline  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
    atexit.register(gc.freeze)
