"""Steps that the readers of public datasets share."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.dataset import Dataset
from hcep_core.datasets.labels import labelled
from hcep_core.errors import HcepError


def search(root: Path, pattern: str, fits: Callable[[Path], bool] = Path.exists) -> Path | None:
    """A landmark of a layout, in the folder or a few levels below it."""
    for depth in range(5):
        if found := next(filter(fits, sorted(root.glob("*/" * depth + pattern))), None):
            return found
    return None


def find(root: Path, pattern: str, fits: Callable[[Path], bool] = Path.exists) -> Path:
    path = search(root, pattern, fits)
    if path is None:
        raise HcepError(f"'{root}' holds no '{pattern}'. Give the dataset's archive, or the folder it unpacks to.")
    return path


def columns(path: Path) -> list[list[str]]:
    """A headerless table with white space between its fields."""
    return [line.split() for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def from_files(
    root: Path,
    files: Sequence[str],
    labels: Sequence[str],
    split: Sequence[int],
    concepts: np.ndarray,
    concept_names: Sequence[str],
) -> Dataset:
    """``files`` are relative to ``root``, and ``concepts`` is (n, k)."""
    return labelled(
        labels,
        split,
        files,
        read=lambda number: read_image_file(root / files[number]),
        concepts=concepts.astype(np.float32),
        concept_names=concept_names,
    )
