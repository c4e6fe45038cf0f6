"""The public embeddings, built with whatever labels a benchmark gives them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.measure import data_file
from hcep_core import build_workspace


class Source(NamedTuple):
    embeddings: np.ndarray
    labels: np.ndarray
    split: np.ndarray

    @classmethod
    def named(cls, name: str, only: str | None = None) -> "Source":
        with np.load(data_file(f"{name}.npz")) as stored:
            rows = stored["split"] == only if only else slice(None)
            return cls(stored["embeddings"][rows], stored["labels"][rows], stored["split"][rows])

    @property
    def tops(self) -> np.ndarray:
        return np.array([label.partition("/")[0] for label in self.labels])

    def build(self, home: Path, labels: np.ndarray, **arrays: Any) -> str:
        """A new workspace's name. Its rows are the source's."""
        name = f"trial-{len(list(home.glob('*.npz')))}"
        file = home / f"{name}.npz"
        np.savez(file, embeddings=self.embeddings, labels=labels, split=self.split, backbone="siglip-base", **arrays)
        build_workspace(file, name)
        return name


def listed(values: list[float]) -> str:
    return ", ".join(f"{value:.3f}" for value in values)
