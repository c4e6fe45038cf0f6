"""Many images' patch vectors at a few bytes a patch: projected, then quantised in stages.

Each stage picks one of 256 words for what the stages before it left over, and a patch is the sum of its words.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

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
    """(stages, words, m)."""

    @classmethod
    def learn(cls, vectors: np.ndarray) -> "Codebook":
        """From patch vectors (·, d). It is rounded to float16, as it will be stored."""
        from sklearn.cluster import KMeans
        from sklearn.decomposition import PCA

        sample = vectors[np.random.default_rng(0).permutation(len(vectors))[:_MOST_TO_LEARN_FROM]].astype(np.float32)
        stages = []
        with warnings.catch_warnings(action="ignore"):  # plain images have fewer distinct patches than there are words
            analysis = PCA(min(_DIMENSIONS, *sample.shape), random_state=0)
            left = analysis.fit_transform(sample)
            for _ in range(_STAGES):
                clusters = KMeans(min(_WORDS, len(left)), init="random", n_init=1, max_iter=8, random_state=0).fit(left)
                stages.append(clusters.cluster_centers_)
                left = left - clusters.cluster_centers_[clusters.labels_]
        arrays = (analysis.mean_, analysis.components_, np.stack(stages))
        return cls(*(array.astype(np.float16).astype(np.float32) for array in arrays))

    def encode(self, vectors: np.ndarray) -> np.ndarray:
        """(..., d) as bytes (..., stages)."""
        left = (vectors.reshape(-1, len(self.centre)) - self.centre) @ self.axes.T
        codes = []
        for stage in self.words:
            codes.append((left @ stage.T - np.square(stage).sum(1) / 2).argmax(1))
            left -= stage[codes[-1]]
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
        number = int(np.searchsorted(self.rows, row))
        return number if number < len(self.rows) and self.rows[number] == row else None

    def weights_of(self, number: int) -> np.ndarray:
        return self.weights[number].astype(np.float32) * _WEIGHT_STEP

    def mean_points(self) -> np.ndarray:
        """(n, m): each image's mean patch, from how often it uses each word."""
        stages, count, width = self.book.words.shape
        offsets = count * np.arange(stages)
        uses = np.array([np.bincount((own + offsets).ravel(), minlength=stages * count) for own in self.codes])
        return uses.astype(np.float32) @ self.book.words.reshape(-1, width) / self.weights[0].size

    def coarsened(self, stages: int) -> "PatchCodes":
        """The first stages say what lies where. The later ones tell its kinds apart."""
        return replace(self, book=replace(self.book, words=self.book.words[:stages]), codes=self.codes[..., :stages])


def encode_weights(weights: np.ndarray) -> np.ndarray:
    return (weights / _WEIGHT_STEP).round().clip(0, 255).astype(np.uint8)
