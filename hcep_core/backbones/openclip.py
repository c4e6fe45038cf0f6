"""Backbones in the open_clip format."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.loader import Loader
from hcep_core.progress import Progress

if TYPE_CHECKING:
    import torch
    from PIL import Image

_LOCAL = "local-dir:"


class OpenClipBackbone(Backbone):
    """A named architecture with its pretrained tag, or a ``local-dir:`` checkpoint."""

    def __init__(self, spec: str, model_name: str, pretrained: str | None, device: str) -> None:
        import open_clip

        super().__init__(spec, device)
        # Unlike create_model_and_transforms, this raises when weights are missing rather than inventing them.
        model, self._transform = open_clip.create_model_from_pretrained(model_name, pretrained, device=device)
        self._model = model.eval()
        self._tokenizer = open_clip.get_tokenizer(model_name)
        self.preprocessing = dict(open_clip.get_model_preprocess_cfg(model))
        self.has_text = True
        self._read_scale(model)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self._transform(image)

    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._model.encode_image(pixels)

    def _text_features(self, texts: list[str]) -> torch.Tensor:
        return self._model.encode_text(self._tokenizer(texts).to(self.device))


def _accepts(source: str) -> bool:
    if source.startswith(_LOCAL):
        return source != _LOCAL
    return "/" in source


def _load(spec: str, source: str, device: str, progress: Progress) -> Backbone:
    progress(f"Loading {spec}", 0, 0)
    if source.startswith(_LOCAL):
        return OpenClipBackbone(spec, source, None, device)
    model_name, _, pretrained = source.partition("/")
    return OpenClipBackbone(spec, model_name, pretrained, device)


LOADER = Loader("open_clip", ("MODEL/PRETRAINED", f"{_LOCAL}PATH"), _load, accepts=_accepts, folder_mark=_LOCAL)
