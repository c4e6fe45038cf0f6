"""What every backbone offers."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hcep_core.backbones.patches import Features, Patches, Window, window_of
from hcep_core.errors import HcepError

if TYPE_CHECKING:
    import torch
    from PIL import Image

_TEXT_BATCH = 32
_CLIP_TYPICAL_COSINE = 0.28


class Backbone(ABC):
    """A frozen image encoder, with its text encoder where it has one. One instance may serve many threads."""

    spec: str
    device: str
    preprocessing: dict[str, object]
    """The model's own account of how it prepares images, as plain data for the manifest."""
    has_text: bool
    logit_scale: float
    """What training multiplied image-text cosines by before comparing them."""
    typical_cosine: float
    """The cosine of an image with a caption that fits it."""

    def __init__(self, spec: str, device: str) -> None:
        self.spec = spec
        self.device = device
        self._lock = threading.Lock()
        self._largest_batch = 1 << 30

    @abstractmethod
    def preprocess(self, image: Image.Image) -> torch.Tensor:
        """An RGB image as the (3, height, width) tensor that the model takes."""

    @abstractmethod
    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        """The bare forward pass: (n, 3, height, width) on the device to (n, d)."""

    def patch_features(self, pixels: torch.Tensor) -> Features | None:
        """The forward pass, with a vector for each patch in the embedding's space. None if the model has none."""
        return None

    @abstractmethod
    def _text_features(self, texts: list[str]) -> torch.Tensor: ...

    def _read_scale(self, model: Any) -> None:
        self.logit_scale = model.logit_scale.exp().item()
        # A sigmoid-trained model states the cosine at which it thinks a caption as likely right as wrong.
        bias = getattr(model, "logit_bias", None)
        self.typical_cosine = _CLIP_TYPICAL_COSINE if bias is None else -bias.item() / self.logit_scale

    def embed_images(self, images: Sequence[Image.Image]) -> np.ndarray:
        """Embeddings (n, d) of RGB images, not normalised."""
        return self.embed_pixels([self.preprocess(image) for image in images])

    def embed_pixels(self, pixels: Sequence[torch.Tensor]) -> np.ndarray:
        """Embed preprocessed images. On running out of memory the batch is halved, for good."""
        import torch

        parts: list[np.ndarray] = []
        start = 0
        with self._lock:
            while start < len(pixels):
                batch = pixels[start : start + self._largest_batch]
                try:
                    parts.append(self._forward(torch.stack(list(batch))))
                    start += len(batch)
                except RuntimeError as error:
                    if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                        raise
                    if len(batch) == 1:
                        raise HcepError(
                            f"One image does not fit in the memory of {self.device}. Free it, or use the cpu device."
                        ) from error
                    self._largest_batch = len(batch) // 2
        return np.concatenate(parts)

    def _forward(self, batch: torch.Tensor) -> np.ndarray:
        import torch

        cuda = self.device.startswith("cuda")
        if cuda:
            batch = batch.pin_memory()
        batch = batch.to(self.device, non_blocking=cuda)
        half = torch.autocast(self.device.partition(":")[0], dtype=torch.float16, enabled=self.device != "cpu")
        with torch.inference_mode(), half:
            return self.image_features(batch).float().cpu().numpy()

    @cached_property
    def _window_for(self) -> Callable[[tuple[int, int]], Window]:
        """A set of photos has few sizes."""
        return lru_cache(256)(partial(window_of, self.preprocess))

    def embed_patches(self, image: Image.Image) -> Patches | None:
        """Of an upright RGB image."""
        import torch

        pixels = self.preprocess(image)[None].to(self.device)
        with self._lock, torch.inference_mode():
            features = self.patch_features(pixels)
        return Patches.of(features, self._window_for(image.size)) if features else None

    def embed_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Unit-length embeddings (n, d) of phrases."""
        import torch

        if not self.has_text:
            raise HcepError(f"'{self.spec}' encodes images only, and this needs text. Use a backbone like siglip-base.")
        parts = []
        for start in range(0, len(texts), _TEXT_BATCH):
            # Some tokenizers delete these characters, which would run words together.
            batch = [text.replace("_", " ").replace("-", " ") for text in texts[start : start + _TEXT_BATCH]]
            with self._lock, torch.inference_mode():
                features = self._text_features(batch).float()
                parts.append(torch.nn.functional.normalize(features).cpu().numpy())
        return np.concatenate(parts)
