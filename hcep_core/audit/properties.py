"""Properties of a whole picture, such as a tint or a blur. They have no place in it, so no part can stand for them.

Each is a few statistics of the pixels, with an edit that takes those from one value to another.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.fft import dctn, idctn

from hcep_core.audit.edits import Edits

_SIDE = 224
_MARGIN = 28
"""Left out of the statistics, so that a frame does not pass for a tint."""
_BANDS = np.log([0.015, 0.04, 0.07, 0.11, 0.17, 0.27, 0.5])
"""Their edges, in cycles a pixel."""
_MOST_GAIN = 10
_HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")
_ROUNDS = 4
_LEAST_SEPARATION = 3.5
"""In standard deviations. Cutting one normal distribution in two gives 2.7."""


class Property(NamedTuple):
    measure: Callable[[np.ndarray], np.ndarray]
    """From pixels (height, width, 3), from 0 to 1, to its statistics."""
    move: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """Edits pixels, as it would take statistics from a source to a target."""
    name: Callable[[np.ndarray], str]
    """For a change in its statistics."""


def _levels(pixels: np.ndarray) -> np.ndarray:
    """The black point and the white point of each channel."""
    return np.quantile(pixels[::2, ::2], (0.01, 0.99), axis=(0, 1)).ravel()


def _move_levels(pixels: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    gain = (target[3:] - target[:3]) / np.maximum(source[3:] - source[:3], 0.05)
    return (pixels - source[:3]) * gain + target[:3]


def _name_levels(change: np.ndarray) -> str:
    red, green, blue = colour = (change[:3] + change[3:]) / 2
    contrast = (change[3:] - change[:3]).mean()
    hue = np.arctan2(np.sqrt(3) * (green - blue), 2 * red - green - blue)
    strengths = {
        f"{_HUES[round(hue * 3 / np.pi) % 6].capitalize()} tint": 2 * np.ptp(colour),
        "Brightness" if colour.mean() > 0 else "Darkness": 2 * abs(colour.mean()),
        "High contrast" if contrast > 0 else "Low contrast": 0.9 * abs(contrast),
    }
    return max(strengths, key=strengths.__getitem__)


def _frequencies(shape: tuple[int, ...], sides: tuple[int, ...]) -> np.ndarray:
    """The logarithm of each cosine's cycles a pixel, were the pixels (height, width) stretched to these ``sides``."""
    down, across = (np.arange(count) / (2 * side) for count, side in zip(shape, sides, strict=False))
    return np.log(np.hypot(down[:, None], across) + 1e-9)


def _detail(pixels: np.ndarray) -> np.ndarray:
    """The logarithm of the amplitude in each band of frequencies, over that in the lowest."""
    power = dctn(pixels.mean(2), norm="ortho") ** 2
    frequencies = _frequencies(power.shape, power.shape)
    totals, counts = (np.histogram(frequencies, _BANDS, weights=own)[0] for own in (power, None))
    amplitudes = np.log(totals / counts + 1e-7) / 2
    return amplitudes[1:] - amplitudes[0]


def _move_detail(pixels: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    gains = np.interp(
        _frequencies(pixels.shape, (_SIDE, _SIDE)), (_BANDS[1:] + _BANDS[:-1]) / 2, [0, *(target - source)]
    )
    return idctn(dctn(pixels, axes=(0, 1)) * np.exp(gains).clip(0, _MOST_GAIN)[..., None], axes=(0, 1))


def _saturation(pixels: np.ndarray) -> np.ndarray:
    return np.log([pixels[::2, ::2].std(2).mean() + 0.01])


def _move_saturation(pixels: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    grey = pixels.mean(2, keepdims=True)
    return grey + np.exp(target - source) * (pixels - grey)


PROPERTIES = {
    "levels": Property(_levels, _move_levels, _name_levels),
    "detail": Property(_detail, _move_detail, lambda change: "Fine detail" if change.sum() > 0 else "Blur"),
    "saturation": Property(
        _saturation, _move_saturation, lambda change: "Vivid colour" if change[0] > 0 else "Dull colour"
    ),
}


def measure_properties(picture: Image.Image) -> dict[str, np.ndarray]:
    pixels = np.asarray(picture.resize((_SIDE, _SIDE)), np.float32)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN] / 255
    return {key: own.measure(pixels).astype(np.float32) for key, own in PROPERTIES.items()}


@dataclass(frozen=True)
class Split:
    """The pictures in two groups that differ in one property."""

    key: str
    present: np.ndarray
    """(n,) booleans."""
    inside: np.ndarray
    """The mean statistics where it is present."""
    outside: np.ndarray

    @classmethod
    def of(cls, key: str, statistics: np.ndarray, present: np.ndarray) -> "Split":
        return cls(key, present, np.nanmean(statistics[present], 0), np.nanmean(statistics[~present], 0))

    @property
    def name(self) -> str:
        return PROPERTIES[self.key].name(self.inside - self.outside)

    def swap(self, has: Image.Image, lacks: Image.Image) -> Edits:
        """Each picture moves as far as the groups lie apart: towards the other's group, and in the control away."""

        def moved(picture: Image.Image, source: np.ndarray, target: np.ndarray) -> Image.Image:
            pixels = PROPERTIES[self.key].move(np.asarray(picture, np.float32) / 255, source, target)
            return Image.fromarray((255 * pixels).round().clip(0, 255).astype(np.uint8))

        less = (self.inside, self.outside)
        more = (self.outside, self.inside)
        return Edits(moved(has, *less), moved(lacks, *more), moved(has, *more), moved(lacks, *less))


def find_splits(statistics: dict[str, np.ndarray], answered: np.ndarray) -> Iterator[Split]:
    """The properties by which the pictures fall into two clear groups, one of them much like ``answered`` (n,).

    Fisher's discriminant is fitted to those groups, and then again to the groups that it gives. Statistics are (n, ·),
    and NaN for a picture that was not seen.
    """
    for key, values in statistics.items():
        is_seen = ~np.isnan(values[:, 0])
        x = values[is_seen].astype(float)
        present = answered[is_seen]
        separation = 0.0
        for _ in range(_ROUNDS):
            if min(present.sum(), (~present).sum()) <= x.shape[1] + 1:
                separation = 0.0
                break
            inside, outside = x[present], x[~present]
            spread = (np.cov(inside.T) + np.cov(outside.T)) / 2 + 1e-5 * np.eye(x.shape[1])
            difference = inside.mean(0) - outside.mean(0)
            direction = np.linalg.solve(spread, difference)
            separation = np.sqrt(direction @ difference)
            present = (x - outside.mean(0)) @ direction > separation**2 / 2
        if separation >= _LEAST_SEPARATION and 0 < present.sum() < len(present):
            everywhere = np.zeros(len(values), bool)
            everywhere[is_seen] = present
            yield Split.of(key, values, everywhere)
