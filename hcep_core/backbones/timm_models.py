"""Backbones in timm's format: a folder with its config.json and model.safetensors."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.patches import Features, as_grid

if TYPE_CHECKING:
    import torch
    from PIL import Image


class TimmBackbone(Backbone):
    """The embedding is what its classifier reads."""

    def __init__(self, spec: str, folder: Path, device: str) -> None:
        import timm
        from safetensors.torch import load_file

        super().__init__(spec, device)
        # Loaded strictly and apart: timm itself would fill a head that does not fit with random weights.
        model = timm.create_model(f"local-dir:{folder}", pretrained=False)
        model.load_state_dict(load_file(folder / "model.safetensors"))
        self._model = model.eval().to(device)
        self.preprocessing = timm.data.resolve_model_data_config(model)
        self._transform = timm.data.create_transform(**self.preprocessing)
        self._uncropped = timm.data.create_transform(**self.preprocessing | {"crop_pct": 1.0, "crop_mode": "squash"})
        self.has_text = False
        self.classes = class_names(model)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self._transform(image)

    def _preprocess_uncropped(self, image: Image.Image) -> torch.Tensor:
        return self._uncropped(image)

    def _pool(self, features: torch.Tensor) -> torch.Tensor:
        return self._model.forward_head(features, pre_logits=True)

    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._pool(self._model.forward_features(pixels))

    def features_and_logits(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor | None]:
        features = self._model.forward_features(pixels)
        return self._pool(features), self._model.forward_head(features) if self.classes else None

    def patch_features(self, pixels: torch.Tensor) -> Features | None:
        features = self._model.forward_features(pixels)
        embeddings = self._pool(features)
        if features.ndim == 3:
            grids = as_grid(features)
            return Features(embeddings, grids) if grids.shape[-1] == embeddings.shape[-1] else None
        is_channels_last = getattr(self._model, "output_fmt", "NCHW") == "NHWC"
        grids = features if is_channels_last else features.movedim(1, -1)
        alone = grids.flatten(0, 2)[:, None, None]
        pooled = self._pool(alone if is_channels_last else alone.movedim(-1, 1))
        return Features(embeddings, pooled.unflatten(0, grids.shape[:3]))


def class_names(model: torch.nn.Module) -> list[str]:
    names = model.pretrained_cfg.get("label_names")  # type: ignore[operator,union-attr]
    count = int(model.num_classes)  # type: ignore[arg-type]
    if names and len(names) == count:
        return list(map(str, names))
    return imagenet_names() if count == 1000 else [f"LABEL_{number}" for number in range(count)]


def imagenet_names() -> list[str]:
    """Each class's synonyms, and then its WordNet id."""
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    return [f"{info.index_to_description(n)}, {info.index_to_label_name(n)}" for n in range(1000)]
