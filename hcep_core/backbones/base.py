"""What every backbone offers, and how one is loaded."""

from __future__ import annotations

import copy
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.patches import Features, Patches, Window, window_of
from hcep_core.linalg.vectors import to_unit
from hcep_core.runtime.errors import HcepError, describe_error, is_out_of_memory
from hcep_core.runtime.paths import ASSETS
from hcep_core.runtime.precision import FLOAT32, as_input, convert
from hcep_core.runtime.progress import Progress

if TYPE_CHECKING:
    import torch


_CLIP_TYPICAL_COSINE = 0.28
_CALIBRATION_PHOTOS = ("astronaut.jpg", "coffee.jpg")
_TEST_PHOTO = "cat.jpg"
NOT_FINITE = "the model gives NaN or infinity for it"


class Encoded(NamedTuple):
    vectors: np.ndarray
    """(n, d)."""
    answers: np.ndarray
    """(n,): positions in the model's ``classes``, or 0 if it has none."""
    patches: np.ndarray
    """(n,) objects: each image's ``Patches``, or None unless they were asked for and the model gives them."""


class Backbone(ABC):
    """A frozen image encoder, with its text encoder where it has one. One instance may serve many threads."""

    spec: str
    device: str
    preprocessing: dict[str, object]
    """The model's own account of how it prepares images, as plain data for the manifest."""
    has_text: bool
    reads_padding = True
    """Whether its text encoder must read every text at full length, which takes several times as long."""
    logit_scale: float
    """What training multiplied image-text cosines by before comparing them."""
    typical_cosine: float
    """The cosine of an image with a caption that fits it."""
    classes: Sequence[str] = ()
    """The class names, if the model is a classifier."""
    revision: str | None = None
    """The commit, if the model is from the hub."""
    precision = FLOAT32
    _model: Any

    def __init__(self, spec: str, device: str) -> None:
        self.spec = spec
        self.device = device
        self._lock = threading.Lock()
        self._largest_batch = 1 << 30
        self._by_precision: dict[str, Backbone] = {FLOAT32: self}

    @abstractmethod
    def preprocess(self, image: Image.Image) -> torch.Tensor:
        """An RGB image as the (3, height, width) tensor that the model takes, prepared as in its training."""

    def _preprocess_uncropped(self, image: Image.Image) -> torch.Tensor:
        """Needed only where ``preprocess`` crops. The image has the size of the model's input already."""
        return self.preprocess(image)

    @cached_property
    def _input_size(self) -> tuple[int, int]:
        _, height, width = self.preprocess(Image.new("RGB", (224, 224))).shape
        return width, height

    @cached_property
    def stretches(self) -> bool:
        """Whether its own preprocessing takes the whole of any picture to one size."""
        _, height, width = self.preprocess(Image.new("RGB", (448, 224))).shape
        is_whole = np.allclose(window_of(self.preprocess, (2, 1)), Window(), atol=0.015)
        return is_whole and (width, height) == self._input_size

    def pixels_of(self, image: Image.Image, crop: bool = False) -> torch.Tensor:
        """The model's input: the whole picture, stretched to its size, unless it may ``crop``."""
        if crop or self.stretches:
            return self.preprocess(image)
        return self._preprocess_uncropped(image.resize(self._input_size, Image.Resampling.BICUBIC))

    @abstractmethod
    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """The bare forward pass: (n, 3, height, width) on the device to (n, d)."""

    def patch_features(self, pixels: torch.Tensor) -> Features | None:
        """The forward pass, with a vector for each patch in the embedding's space. None if the model has none."""
        return None

    def features_and_logits(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Embeddings (n, d) and, for a classifier, logits (n, classes), from one pass."""
        return self.image_features(pixels), None

    def _text_features(self, texts: list[str]) -> torch.Tensor:
        raise NotImplementedError

    def _image_modules(self) -> list[torch.nn.Module]:
        return [self._model]

    def at(self, precision: str) -> Backbone:
        """This model with its image encoder in another precision. They share all that stays the same."""
        with self._lock:
            if precision not in self._by_precision:
                try:
                    self._by_precision[precision] = self._by_precision[FLOAT32]._converted(precision)
                except (RuntimeError, AttributeError, TypeError, ValueError) as error:
                    if is_out_of_memory(error):
                        raise HcepError(f"'{self.spec}' could not be loaded. {describe_error(error)}") from error
                    cause = str(error).partition("\n")[0]
                    raise HcepError(
                        f"'{self.spec}' cannot run in {precision} ({cause}). Use --precision auto."
                    ) from error
        return self._by_precision[precision]

    def _converted(self, precision: str) -> Backbone:
        import torch

        other = copy.copy(self)
        other.precision = precision
        vars(other).pop("cosine_to_float32", None)
        shared = {id(weights): torch.nn.Parameter(weights.data, False) for weights in self._model.parameters()}
        other._model = copy.deepcopy(self._model, shared)
        pixels = torch.stack([self._example(name) for name in _CALIBRATION_PHOTOS])
        encoder = torch.nn.ModuleList(other._image_modules())
        convert(encoder, precision, self.device, lambda: other.image_features(pixels))
        return other

    def _example(self, name: str) -> torch.Tensor:
        return self.pixels_of(decode_image((ASSETS / "examples" / name).read_bytes()))

    @cached_property
    def cosine_to_float32(self) -> float:
        """Between the two embeddings of a photo that took no part in the calibration."""
        pixels = self._example(_TEST_PHOTO)[None]
        with self._lock:
            own, exact = (model._forward(pixels).vectors[0] for model in (self, self._by_precision[FLOAT32]))
        return float(to_unit(own) @ to_unit(exact))

    def _read_scale(self, model: Any) -> None:
        self.logit_scale = model.logit_scale.exp().item()
        # A sigmoid-trained model states the cosine at which it thinks a caption as likely right as wrong.
        bias = getattr(model, "logit_bias", None)
        self.typical_cosine = _CLIP_TYPICAL_COSINE if bias is None else -bias.item() / self.logit_scale

    def embed_images(self, images: Sequence[Image.Image], crop: bool = False) -> np.ndarray:
        """Embeddings (n, d) of RGB images, not normalised."""
        vectors = self.encode([self.pixels_of(image, crop) for image in images]).vectors
        if not np.isfinite(vectors).all():
            raise ImageError(NOT_FINITE)
        return vectors

    def encode(self, pixels: Sequence[torch.Tensor], with_patches: bool = False) -> Encoded:
        """Embed preprocessed images. A row that is not finite is tried again in float32, and may still not be.

        A classifier gives either its answers or its patches.
        """
        encoded = self._in_batches(pixels, with_patches)
        failed = np.flatnonzero(~np.isfinite(encoded.vectors).all(1))
        if len(failed) and self.precision != FLOAT32:
            again = self._by_precision[FLOAT32].encode([pixels[row] for row in failed.tolist()], with_patches)
            for whole, mended in zip(encoded, again, strict=True):
                whole[failed] = mended
        return encoded

    def _in_batches(self, pixels: Sequence[torch.Tensor], with_patches: bool) -> Encoded:
        """A batch ends where the shape changes. Running out of memory halves it, and every later one."""
        import torch

        batches = []
        start = 0
        with nullcontext() if self.device == "cpu" else self._lock:
            while start < len(pixels):
                batch = list(next(groupby(pixels[start : start + self._largest_batch], lambda each: each.shape))[1])
                try:
                    batches.append(self._forward(torch.stack(batch), with_patches))
                    start += len(batch)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(batch) == 1:
                        raise HcepError(
                            f"One image does not fit in the memory of {self.device}. Free it, or use the cpu device."
                        ) from error
                    self._largest_batch = len(batch) // 2
        return Encoded(*map(np.concatenate, zip(*batches, strict=True)))

    def _forward(self, batch: torch.Tensor, with_patches: bool = False) -> Encoded:
        import torch

        pixels = as_input(batch, self.precision, self.device)
        with torch.inference_mode():
            features = self.patch_features(pixels) if with_patches else None
            vectors, logits = (features.embeddings, None) if features else self.features_and_logits(pixels)
        answers = np.zeros(len(batch), np.int64) if logits is None else logits.argmax(1).cpu().numpy()
        patches = np.array(Patches.of(features) if features else [None] * len(batch), object)
        return Encoded(vectors.float().cpu().numpy(), answers, patches)

    def window_on(self, image: Image.Image, crop: bool) -> Window:
        """The part of an image that ``pixels_of`` keeps."""
        return window_of(self.preprocess, image.size) if crop else Window()

    def embed_patches(self, image: Image.Image, crop: bool = False) -> Patches | None:
        """The patch vectors of an upright RGB image, or None if the model has none."""
        encoded = self.encode([self.pixels_of(image, crop)], with_patches=True)
        if not np.isfinite(encoded.vectors).all():
            raise ImageError(NOT_FINITE)
        return encoded.patches[0] and replace(encoded.patches[0], window=self.window_on(image, crop))

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit-length embeddings (n, d) of one batch of phrases."""
        import torch

        if not self.has_text:
            raise HcepError(f"'{self.spec}' encodes images only, and this needs text. Use a backbone like siglip-base.")
        # Some tokenizers delete these characters, which would run words together.
        texts = [text.replace("_", " ").replace("-", " ") for text in texts]
        with self._lock, torch.inference_mode():
            return to_unit(self._text_features(texts).float().cpu().numpy())


def split_revision(name: str) -> tuple[str, str | None]:
    """``model@commit`` as the model and the commit, which is None if the name has none."""
    match = re.fullmatch(r"(.+)@([0-9a-f]{40})", name)
    return (match[1], match[2]) if match else (name, None)


@dataclass(frozen=True)
class Loader:
    """Loads the backbones named ``prefix:source``.

    Every command imports every loader's file, so such a file imports torch and the like only inside its functions.
    """

    prefix: str
    forms: tuple[str, ...]
    """How a source is written, for messages."""
    load: Callable[[str, str, str, Progress], Backbone]
    """Called with (spec, source, device, progress)."""
    accepts: Callable[[str], bool] = bool
    """Whether a source is well formed. By default, any that is not empty."""
    folder_mark: str | None = None
    """What precedes a folder's path in a source, if a source can be a folder."""
    is_downloaded: Callable[[str], bool] = lambda _source: False
    """Whether a source is known to be on this machine."""
    corrected: Callable[[str], str] = str
    """The source that is meant by one that people commonly write."""

    def folder_in(self, source: str) -> Path | None:
        """The path that a source gives, which need not exist."""
        if self.folder_mark is None or not source.startswith(self.folder_mark):
            return None
        return Path(source.removeprefix(self.folder_mark))
