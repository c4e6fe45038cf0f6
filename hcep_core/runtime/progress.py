"""How long work reports on itself."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with (stage, done, total); a total of 0 is unknown. It cancels the work by raising."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
