"""Whether a fleet may step, or must be reset first."""


class ResetGuard:
    """Wraps work that must not stop halfway. If it does, rows may be missing, so only a reset can follow."""

    def __init__(self) -> None:
        self.problem: str | None = "call reset() before the first step"

    def note_stop(self, kind: type[BaseException]) -> None:
        self.problem = f"an earlier call stopped with {kind.__name__}; call reset() to go on"

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        if kind is not None:
            self.note_stop(kind)
