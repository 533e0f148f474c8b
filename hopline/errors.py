"""The failures that Hopline expects. Each message names the cause and the remedy."""

from hopline._secrets import hide_passwords


class HoplineError(Exception):
    """A failure with a message for the user. The command line exits with status 1."""

    def __init__(self, *arguments: object) -> None:
        """A message may quote an option, and so an address."""
        super().__init__(*(hide_passwords(x) if isinstance(x, str) else x for x in arguments))


class InputError(HoplineError, ValueError):
    """The data or the options are at fault, so trying again can't help. Exit status 2, HTTP 4xx."""


class NotFoundError(InputError, LookupError):
    """No such graph, model, version, job or node."""


class DamagedStoreError(HoplineError):
    """A stored file is missing, or is not what was written."""


class UnavailableError(HoplineError):
    """The database, the object store or the cluster didn't answer. Trying again may help."""
