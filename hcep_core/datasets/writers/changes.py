"""What the writers take and give."""

from collections.abc import Mapping
from typing import NamedTuple


class NewLabel(NamedTuple):
    path: tuple[str, ...]
    """The class's name, after those of the groups above it."""
    like: int | None
    """The number of an image that has this class in the source, whose spelling of it is copied."""


class Moved(NamedTuple):
    to: str


Edits = Mapping[int, NewLabel | None]
"""By an image's number in its source. None drops it."""
Changes = dict[str, bytes | Moved | None]
"""By a file's name in its source. None leaves it out."""
