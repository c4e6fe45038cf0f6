"""Many images' patch vectors at a few bytes a patch: a PCA, then residual vector quantisation.

Each stage picks one of 256 codewords for the residual of the stages before it, and a patch is the sum of its codewords.
"""

import warnings
from dataclasses import dataclass

import numpy as np

from hcep_core.linalg.sampling import sample_of

_DIMENSIONS = 128
_STAGES = 20
_WORDS = 256
_MOST_TO_LEARN_FROM = 30_000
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

    def points_of(self, vectors: np.ndarray, is_decoded: bool) -> np.ndarray:
        """Patch vectors (..., d) as points (..., m) that are as rough as stored ones, with which they are compared."""
        return (vectors - self.centre) @ self.axes.T if is_decoded else self.points(self.encode(vectors))

    def vectors_of(self, points: np.ndarray) -> np.ndarray:
        """(..., m) as (..., d)."""
        return np.tensordot(points, self.axes, 1) + self.centre

    def decode(self, codes: np.ndarray) -> np.ndarray:
        """(..., stages) as (..., d)."""
        return self.vectors_of(self.points(codes))


@dataclass(frozen=True)
class PatchCodes:
    book: Codebook
    rows: np.ndarray
    """(n,): the images, in order."""
    records: np.ndarray
    """(n,): as ``as_records`` makes them. They may be mapped from a file."""

    @property
    def codes(self) -> np.ndarray:
        return self.records["codes"]

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """(len(rows), rows, columns, d): the patch vectors of some images that have codes."""
        return self.book.decode(self.codes[np.searchsorted(self.rows, rows)])

    def number_of(self, row: int) -> int | None:
        """An image's position in ``rows``, or None if it has no codes."""
        number = int(np.searchsorted(self.rows, row))
        return number if number < len(self.rows) and self.rows[number] == row else None

    def weights_of(self, number: int) -> np.ndarray:
        return self.records["weights"][number].astype(np.float32) * _WEIGHT_STEP

    def window_of(self, number: int) -> list[float]:
        return self.records["window"][number].tolist()

    def mean_points(self, numbers: np.ndarray) -> np.ndarray:
        """(len(numbers), m): some images' mean patches, from how often they use each codeword."""
        stages, count, width = self.book.words.shape
        offsets = count * np.arange(stages)
        uses = np.array([np.bincount((self.codes[n] + offsets).ravel(), minlength=stages * count) for n in numbers])
        n_patches = self.codes[0, ..., 0].size
        return uses.reshape(-1, stages * count).astype(np.float32) @ self.book.words.reshape(-1, width) / n_patches


def as_records(codes: np.ndarray, weights: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """A record for each image, of its ``codes`` (rows, columns, stages), ``weights`` (rows, columns) and ``window``.

    The first two are bytes. The window (4,) is the part of the image that its patches cover.
    """
    fields = [("codes", "u1", codes.shape[1:]), ("weights", "u1", weights.shape[1:]), ("window", "<f4", (4,))]
    return np.asarray(np.rec.fromarrays([codes, weights, windows], fields))


def encode_weights(weights: np.ndarray) -> np.ndarray:
    """Patch weights as the bytes that ``PatchCodes`` holds."""
    return (weights / _WEIGHT_STEP).round().clip(0, 255).astype(np.uint8)
