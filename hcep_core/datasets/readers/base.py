"""What a reader of users' files must say about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.reading import Request


@dataclass(frozen=True)
class Reader:
    description: str
    """What it reads, to follow "Give" in a message: ``a .zip``."""
    accepts: Callable[[Path], bool]
    read: Callable[[Path, Request], Dataset]
    """From a path that exists."""


def has_suffix(*suffixes: str) -> Callable[[Path], bool]:
    """Accepts paths with one of these lower-case suffixes, in any letter case."""
    return lambda path: path.name.lower().endswith(suffixes)
