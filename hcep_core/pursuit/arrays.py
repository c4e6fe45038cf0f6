"""One kernel for NumPy on the CPU and PyTorch on a GPU, and the checks that embeddings pass on the way in."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.magnitudes import LARGEST, SMALLEST, within_range

_FEWEST_CELLS = 1 << 12

Array = Any
"""A NumPy array or a PyTorch tensor, used through the array API standard."""


class Backend:
    """Where a solver computes. ``force_torch`` runs the GPU's code on the CPU, for tests."""

    def __init__(self, device: str = "cpu", force_torch: bool = False) -> None:
        self.device = device
        self._on_torch = device != "cpu" or force_torch
        self.precise: type[np.floating] = np.float32 if device == "mps" else np.float64
        self._cells = 1 << (19 if device == "cpu" else 26)  # a CPU's cache, or enough to keep a GPU busy

    @property
    def xp(self) -> Any:
        if not self._on_torch:
            return np
        import array_api_compat.torch

        return array_api_compat.torch

    def put(self, array: np.ndarray, dtype: Any = None) -> Array:
        array = np.ascontiguousarray(array, dtype)
        return array if self.xp is np else self.xp.asarray(array.copy(), device=self.device)

    def get(self, array: Array) -> np.ndarray:
        return array if self.xp is np else array.cpu().numpy()

    def halve_batches(self) -> bool:
        """For good. False if they are as small as they get."""
        self._cells //= 2
        return self._cells >= _FEWEST_CELLS

    def batch_size(self, cells_per_row: int, at_least: int = 128) -> int:
        return max(at_least, self._cells // cells_per_row)


def batches(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def check_shape(embeddings: Any, width: int | None = None) -> np.ndarray:
    """As a matrix, without copying one that is memory-mapped."""
    array = np.asarray(embeddings)
    if array.dtype.kind not in "fiu" or array.ndim != 2 or not array.shape[1]:
        raise HcepError(f"Embeddings must be a matrix of numbers, one row an image; got {array.dtype} {array.shape}.")
    if width is not None and array.shape[1] != width:
        raise HcepError(
            f"The embeddings have {array.shape[1]} numbers a row, but the model takes {width}. Use the same backbone."
        )
    return array


def unit_rows(rows: np.ndarray, first: int = 0) -> np.ndarray:
    """Float32 rows of length one. ``first`` is the number of the first row, for the message."""
    single, norms = _single_with_norms(rows)
    if not ((norms > SMALLEST) & (norms < LARGEST)).all():
        single, norms = _single_with_norms(within_range(np.asarray(rows)))
    good = np.isfinite(norms) & (norms > 0)
    if not good.all():
        raise HcepError(f"Embedding {first + int(good.argmin())} is all zero, or holds NaN or infinity. Remove it.")
    return single / norms[:, None]


def _single_with_norms(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    with np.errstate(over="ignore"):
        single = np.asarray(rows, np.float32)
        return single, np.sqrt(np.einsum("nd,nd->n", single, single))
