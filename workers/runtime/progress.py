"""How a computation tells whoever started it how far it has come."""


class Progress:
    """Ignores all it is told. The command line and the job runner each have a subclass."""

    def start(self, stage: str, steps: int) -> None:
        """A stage begins, and the last has ended. `steps` is the most it takes, or 0 if unknown."""

    def advance(self, steps: int = 1) -> None:
        """Steps of the current stage are done."""


class Prefixed(Progress):
    """Passes all on, with a name before each stage."""

    def __init__(self, progress: Progress, name: str) -> None:
        self._progress, self._name = progress, name

    def start(self, stage: str, steps: int) -> None:
        self._progress.start(f"{self._name}: {stage}", steps)

    def advance(self, steps: int = 1) -> None:
        self._progress.advance(steps)
