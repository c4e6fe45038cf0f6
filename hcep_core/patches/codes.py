"""Many images' patch vectors at a few bytes a patch: a PCA, then residual vector quantisation.

Each stage picks one of 256 codewords for the residual of the stages before it, and a patch is the sum of its codewords.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from hcep_core.linalg.sampling import sample_of

_DIMENSIONS = 128
_STAGES = 12
_WORDS = 256
_MOST_TO_LEARN_FROM = 50_000
_WEIGHT_STEP = 1 / 32


@dataclass(frozen=True)
class Codebook:
    centre: np.ndarray
    """(d,)."""
    axes: np.ndarray
    """(m, d), orthonormal."""
    words: np.ndarray
    """(stages, 256, m): the codewords."""

    @classmethod
    def learn(cls, vectors: np.ndarray) -> "Codebook":
        """From patch vectors (·, d). It is rounded to float16, as it will be stored."""
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA

        sample = sample_of(vectors, _MOST_TO_LEARN_FROM).astype(np.float32)
        stages = []
        with warnings.catch_warnings(action="ignore"):  # plain images have fewer distinct patches than there are words
            analysis = PCA(min(_DIMENSIONS, *sample.shape), random_state=0)
            residuals = analysis.fit_transform(sample)
            for _ in range(_STAGES):
                clusters = KMeans(min(_WORDS, len(residuals)), init="random", n_init=1, max_iter=8, random_state=0)
                clusters.fit(residuals)
                stages.append(clusters.cluster_centers_)
                residuals = residuals - clusters.cluster_centers_[clusters.labels_]
        arrays = (analysis.mean_, analysis.components_, np.stack(stages))
        return cls(*(array.astype(np.float16).astype(np.float32) for array in arrays))

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """(..., d) as bytes (..., stages)."""
        residuals = (vectors.reshape(-1, len(self.centre)) - self.centre) @ self.axes.T
        codes = []
        for stage in self.words:
            codes.append((residuals @ stage.T - np.square(stage).sum(1) / 2).argmax(1))
            residuals -= stage[codes[-1]]
        return np.stack(codes, axis=-1).astype(np.uint8).reshape(*vectors.shape[:-1], len(self.words))

    def points(self, codes: np.ndarray) -> np.ndarray:
        """(..., stages) as (..., m), in the projected space."""
        points = self.words[0][codes[..., 0]]
        for stage in range(1, len(self.words)):
            points += self.words[stage][codes[..., stage]]
        return points

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """(..., stages) as (..., d)."""
        return self.points(codes) @ self.axes + self.centre


@dataclass(frozen=True)
class PatchCodes:
    book: Codebook
    rows: np.ndarray
    """(n,): the images, in order."""
    codes: np.ndarray
    """(n, rows, columns, stages) bytes."""
    weights: np.ndarray
    """(n, rows, columns) bytes."""
    windows: np.ndarray
    """(n, 4): the part of each image that its patches cover."""

    def number_of(self, row: int) -> int | None:
        """An image's position in ``rows``, or None if it has no codes."""
        number = int(np.searchsorted(self.rows, row))
        return number if number < len(self.rows) and self.rows[number] == row else None

    def weights_of(self, number: int) -> np.ndarray:
        return self.weights[number].astype(np.float32) * _WEIGHT_STEP

    def mean_points(self) -> np.ndarray:
        """(n, m): each image's mean patch, from how often it uses each codeword."""
        stages, count, width = self.book.words.shape
        offsets = count * np.arange(stages)
        uses = np.array([np.bincount((own + offsets).ravel(), minlength=stages * count) for own in self.codes])
        return uses.astype(np.float32) @ self.book.words.reshape(-1, width) / self.weights[0].size

    def coarsened(self, stages: int) -> "PatchCodes":
        """With only the first stages, which suffice to locate a thing, though not to tell its kinds apart."""
        return replace(self, book=replace(self.book, words=self.book.words[:stages]), codes=self.codes[..., :stages])


def encode_weights(weights: np.ndarray) -> np.ndarray:
    """Patch weights as the bytes that ``PatchCodes`` holds."""
    return (weights / _WEIGHT_STEP).round().clip(0, 255).astype(np.uint8)
