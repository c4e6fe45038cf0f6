"""What a reader of users' files must say about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.listings import Allowed


@dataclass(frozen=True)
class Reader:
    description: str
    """What it reads, to follow "Give" in a message: ``a .zip``."""
    accepts: Callable[[Path], bool]
    read: Callable[[Path, Allowed], Dataset]
    """From a path that exists. Other files that it leads to may be read only where ``Allowed`` agrees."""


def has_suffix(*suffixes: str) -> Callable[[Path], bool]:
    """Accepts paths with one of these lower-case suffixes, in any letter case."""
    return lambda path: path.suffix.lower() in suffixes
