"""What a task with no report of its own hands back."""

from collections.abc import Sequence
from typing import TypedDict


class Outcome(TypedDict, total=False):
    warnings: Sequence[str]
    summary: str
    """What it has changed."""
