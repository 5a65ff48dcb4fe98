"""Errors that a user can act on. The command line prints them without a traceback."""

from pathlib import Path


class FoldEngineError(Exception):
    """Bad usage or unreadable input."""

    exit_code = 2


class Refused(FoldEngineError):
    """An action that would not be safe. Nothing was changed."""

    exit_code = 1


class BadLog(FoldEngineError):
    """A file that cannot be folded: where, why, and what to do next."""

    def __init__(self, path: Path, place: str, problem: str, advice: str | None = None) -> None:
        super().__init__(path, place, problem, advice)
        self.path, self.place, self.problem = path, place, problem
        self.advice = advice or (
            "Run `fold-engine audit` on it for the cause, "
            "or `fold-engine replay --salvage` to read past the damage."
        )

    def __str__(self) -> str:
        return f"{self.path}: {self.place}: {self.problem}. {self.advice}"


class MissingExtra(FoldEngineError):
    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This needs the `{extra}` extra. In your copy of fold-engine, run: "
            f'pip install -e ".[{extra}]"'
        )
