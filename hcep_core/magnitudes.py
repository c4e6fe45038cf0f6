"""Embeddings too large or too small for single precision. Only their directions matter, so they can be scaled."""

import numpy as np

SMALLEST = 2.0**-50
LARGEST = 2.0**50
"""Between these, a row's sum of squares neither overflows nor vanishes in single precision."""


def within_range(rows: np.ndarray) -> np.ndarray:
    """Rows (n, d), with any whose largest number is out of range scaled to about one. A power of two loses no digit."""
    if rows.dtype.kind != "f":
        return rows
    peaks = np.maximum(rows.max(1), -rows.min(1)).astype(np.longdouble)
    extreme = np.isfinite(peaks) & ((peaks < SMALLEST) | (peaks > LARGEST))
    if not extreme.any():
        return rows
    _, exponents = np.frexp(peaks[extreme])
    scaled = np.array(rows)
    scaled[extreme] = np.ldexp(rows[extreme], -exponents[:, None])
    return scaled
