"""What the audit needs of a user's own classifier, whatever its format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from scipy.special import expit, log_softmax, softmax

from hcep_core.backbones.images import decode_image
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.paths import ASSETS

Preprocess = Callable[[Image.Image], torch.Tensor]
"""From an RGB picture to the model's input (channels, height, width)."""
IMAGENET_INPUT: dict[str, Any] = {
    "input_size": (3, 224, 224),
    "crop_pct": 1.0,
    "mean": (0.485, 0.456, 0.406),
    "std": (0.229, 0.224, 0.225),
}
_PROBES = ("cat.jpg", "coffee.jpg", "rocket.jpg")
_LARGEST_SIDE = 2048


class ModelOptions(NamedTuple):
    """What a user says of their model, where its files do not."""

    architecture: str | None = None
    classes: Sequence[str] = ()
    size: int | None = None
    crop: float | None = None
    """The share of the shorter side that the model sees. At 1 it sees the whole picture, stretched."""
    mean: Sequence[float] = ()
    std: Sequence[float] = ()

    @property
    def changes_input(self) -> bool:
        return bool(self.size or self.crop or self.mean or self.std)

    def check(self) -> None:
        if self.size is not None and not 8 <= self.size <= _LARGEST_SIDE:
            raise HcepError(f"The model's input size must be from 8 to {_LARGEST_SIDE:,} pixels.")
        if self.crop is not None and not 0.1 <= self.crop <= 1:
            raise HcepError("The crop is the share of the picture that the model sees. Give one from 0.1 to 1.")
        if (
            {len(self.mean), len(self.std)} - {0, 1, 3}
            or not np.isfinite([*self.mean, *self.std]).all()
            or 0 in self.std
        ):
            raise HcepError("The mean and the std must each be one number or three, and the std cannot be 0.")


class Preprocessor(NamedTuple):
    apply: Preprocess
    description: str
    is_guessed: bool = False
    """Whether neither the model's files nor the user gave its normalisation."""


def standard_preprocessor(usual: Mapping[str, Any], options: ModelOptions) -> Preprocessor:
    """Resize, crop and normalise. ``usual`` has timm's keys, and the user's options override it."""
    from timm.data import create_transform

    settings = IMAGENET_INPUT | dict(usual)
    channels, height, width = settings["input_size"]
    height, width = options.size or height, options.size or width
    crop = options.crop or settings["crop_pct"]
    mean, std = (np.resize(getattr(options, key) or settings[key], channels).tolist() for key in ("mean", "std"))
    is_stretched = crop == 1 and (options.crop or "crop_pct" not in usual)
    settings |= {"input_size": (channels, height, width), "crop_pct": crop, "mean": mean, "std": std}
    transform = create_transform(**settings | ({"crop_mode": "squash"} if is_stretched else {}))
    seen = "the whole picture" if is_stretched else f"the central {crop:.0%} of the picture"
    seen = "the central square of the picture" if crop == 1 and not is_stretched else seen
    return Preprocessor(
        lambda picture: transform(picture.convert("L") if channels == 1 else picture),
        f"{seen} at {width} × {height} pixels, with values from 0 to 1 less {mean} and divided by {std}",
        is_guessed="mean" not in usual and not options.mean,
    )


class Outputs(NamedTuple):
    probabilities: np.ndarray
    """(n, outputs)."""
    features: np.ndarray
    """(n, d): what its last layer reads. d is 0 if that layer is not known."""


class Classifier(ABC):
    """One instance may serve many threads. A model with a single output is shown as having two classes."""

    def __init__(self, preprocessor: Preprocessor, names: Sequence[str] = ()) -> None:
        self.preprocessor = preprocessor
        self.names = names
        """Of its outputs, if it has any."""

    @abstractmethod
    def _forward(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        """The model's own outputs (n, ·), and the input (n, d) of the linear layer that ran last."""

    @abstractmethod
    def _read_layer(self) -> np.ndarray | None:
        """That layer's weights, with its bias as the last column: (·, d + 1)."""

    @abstractmethod
    def _write(self, folder: Path, layer: np.ndarray) -> None:
        """The model in its own format, with other weights in that layer."""

    def _raw(self, pictures: Sequence[Image.Image]) -> tuple[np.ndarray, np.ndarray]:
        inputs = [self.preprocessor.apply(picture) for picture in pictures]
        is_even = len({pixels.shape for pixels in inputs}) == 1
        batches = [torch.stack(inputs)] if is_even else [pixels[None] for pixels in inputs]
        outputs, features = map(np.concatenate, zip(*map(self._forward, batches), strict=True))
        return outputs.reshape(len(inputs), -1), features

    @cached_property
    def probe(self) -> tuple[np.ndarray, np.ndarray]:
        """What ``_forward`` gives for three example photos."""
        return self._raw([decode_image((ASSETS / "examples" / name).read_bytes()) for name in _PROBES])

    @property
    def n_outputs(self) -> int:
        return max(2, self.probe[0].shape[1])

    @cached_property
    def last_layer(self) -> np.ndarray | None:
        """(outputs, d + 1). None unless the model's outputs are this layer's, or their softmax or sigmoid."""
        outputs, features = self.probe
        layer = self._read_layer()
        if layer is None or layer.shape != (outputs.shape[1], features.shape[1] + 1):
            return None
        logits = logits_of(features, layer)
        forms = (logits, softmax(logits, 1), log_softmax(logits, 1), expit(logits))
        if not any(np.allclose(outputs, form, rtol=0.01, atol=0.01) for form in forms):
            return None
        return np.vstack([0 * layer, layer]) if len(layer) == 1 else layer

    def __call__(self, pictures: Sequence[Image.Image]) -> Outputs:
        outputs, features = self._raw(pictures)
        if self.last_layer is not None:
            return Outputs(softmax(logits_of(features, self.last_layer), 1), features)
        seen = self.probe[0]
        are_shares = seen.min() >= 0 and (seen.max() <= 1 if seen.shape[1] == 1 else np.allclose(seen.sum(1), 1, 0.01))
        if outputs.shape[1] == 1:
            outputs = np.hstack([1 - outputs if are_shares else 0 * outputs, outputs])
        return Outputs(outputs if are_shares else softmax(outputs, 1), features[:, :0])

    def write(self, folder: Path, last_layer: np.ndarray) -> None:
        has_one_output = self.probe[0].shape[1] == 1
        self._write(folder, (np.diff(last_layer, axis=0) if has_one_output else last_layer).astype(np.float32))


def logits_of(features: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return features @ layer[:, :-1].T + layer[:, -1]
