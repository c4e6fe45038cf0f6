"""Running one kernel on NumPy on the CPU, and on PyTorch on a GPU."""

from typing import Any

import numpy as np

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
