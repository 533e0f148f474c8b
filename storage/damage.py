"""Going on past what is damaged, while keeping its name for whoever asked."""

from collections.abc import Iterator
from contextlib import contextmanager

from hopline.errors import DamagedStoreError


class Damage:
    def __init__(self, *also: type[Exception]) -> None:
        """`also` are further errors that count as damage."""
        self._errors: tuple[type[Exception], ...] = (DamagedStoreError, *also)
        self.owners: dict[str, str] = {}
        """By each fault's message, what it was first found in."""

    @property
    def found(self) -> list[dict[str, str]]:
        return [{"owner": owner, "detail": detail} for detail, owner in self.owners.items()]

    @contextmanager
    def noting(self, owner: str) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            self.owners.setdefault(str(error), owner)
