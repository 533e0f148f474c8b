"""Going on past what is damaged, while keeping its name for whoever asked."""

from collections.abc import Iterator
from contextlib import contextmanager

from hopline.errors import DamagedStoreError


class Damage:
    def __init__(self) -> None:
        self.found: list[dict[str, str]] = []
        """Each has an `owner` and a `detail`, as in the result of `verify`."""

    @contextmanager
    def noting(self, owner: str) -> Iterator[None]:
        try:
            yield
        except DamagedStoreError as error:
            if all(known["detail"] != str(error) for known in self.found):
                self.found.append({"owner": owner, "detail": str(error)})
