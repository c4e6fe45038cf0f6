"""Steps that the readers of public datasets share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.errors import HcepError


def search(root: Path, pattern: str) -> Path | None:
    """A landmark of a layout, in the folder or a few levels below it."""
    return next((path for depth in range(5) for path in sorted(root.glob("*/" * depth + pattern))), None)


def find(root: Path, pattern: str) -> Path:
    if (path := search(root, pattern)) is None:
        raise HcepError(f"'{root}' holds no '{pattern}'. Give the dataset's archive, or the folder it unpacks to.")
    return path


def columns(path: Path) -> list[list[str]]:
    """A headerless table with white space between its fields."""
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def from_files(root: Path, files: Sequence[str], labels: Sequence[str], split: Any, **rest: Any) -> Dataset:
    return labelled(labels, split, files, read=lambda n: read_image_file(root / files[n]), **rest)
