"""Backbones in the open_clip format."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcep_core.backbones.base import Backbone, Loader, split_revision
from hcep_core.backbones.hub import NoSafetensorsError, Repository, download_model, downloaded
from hcep_core.backbones.patches import Features, as_grid, each_alone, outputs_of
from hcep_core.runtime.progress import Progress

if TYPE_CHECKING:
    import torch
    from PIL import Image

_WEIGHTS = "open_clip_model.safetensors"
_LOCAL = "local-dir:"
_HUB = "hf-hub:"
_PREPROCESSING = ("mean", "std", "interpolation", "resize_mode")


class OpenClipBackbone(Backbone):
    """A named architecture with its pretrained tag, or a ``local-dir:`` checkpoint."""

    def __init__(self, spec: str, model_name: str, pretrained: str | None, device: str, **options: Any) -> None:
        import open_clip

        super().__init__(spec, device)
        # Unlike create_model_and_transforms, this raises when weights are missing rather than inventing them.
        model, self._transform = open_clip.create_model_from_pretrained(
            model_name, pretrained, device=device, **options
        )
        self._model = model.eval()
        self._tokenizer = open_clip.get_tokenizer(model_name)
        self.preprocessing = dict(open_clip.get_model_preprocess_cfg(model))
        self.has_text = True
        self.reads_padding = getattr(model, "attn_mask", None) is None or model.text_pool_type != "argmax"
        self._read_scale(model)

    def preprocess(self, image: Image.Image) -> torch.Tensor:
        return self._transform(image)

    def _image_modules(self) -> list[torch.nn.Module]:
        return [self._model.visual]

    def image_features(self, pixels: torch.Tensor) -> torch.Tensor:
        return self._model.encode_image(pixels)

    def patch_features(self, pixels: torch.Tensor) -> Features | None:
        tower = self._model.visual
        if hasattr(tower, "trunk"):
            return _timm_features(tower, pixels)
        if hasattr(tower, "attnpool"):  # CLIP's ResNets
            with outputs_of(tower.layer4) as maps:
                embeddings = self.image_features(pixels)
            return Features(embeddings, tower.attnpool.c_proj(tower.attnpool.v_proj(maps[0].movedim(1, -1))))
        if hasattr(tower, "transformer") and tower.attn_pool is None:
            return self._value_path(tower, pixels)
        return None

    def _value_path(self, tower: Any, pixels: torch.Tensor) -> Features:
        """As in MaskCLIP: what the last block's class token would get from each patch, if it read no other."""
        block = tower.transformer.resblocks[-1]
        with outputs_of(block.ln_1) as tokens:
            embeddings = self.image_features(pixels)
        values = each_alone(lambda alone: block.attention(alone)[:, 0], as_grid(tokens[0]))
        return Features(embeddings, tower.ln_post(values) @ tower.proj)

    def _text_features(self, texts: list[str]) -> torch.Tensor:
        from torch.func import functional_call

        model, tokens = self._model, self._tokenizer(texts).to(self.device)
        if self.reads_padding:
            return model.encode_text(tokens)
        # A causal encoder never reads the padding after a text's last token, which is most of its work.
        n = int(tokens.argmax(1).max()) + 1
        cut = {"positional_embedding": model.positional_embedding[:n], "attn_mask": model.attn_mask[:n, :n]}
        return functional_call(model, cut, kwargs={"text": tokens[:, :n]})[1]


def _timm_features(tower: Any, pixels: torch.Tensor) -> Features | None:
    """For SigLIP, which pools by attention, and for ConvNeXt and its kin."""

    def pool(features: torch.Tensor) -> torch.Tensor:
        return tower.head(tower.trunk.forward_head(features))

    features = tower.trunk.forward_features(pixels)
    if features.ndim == 3:
        is_pooled_by_attention = getattr(tower.trunk, "global_pool", None) == "map"
        return Features(pool(features), each_alone(pool, as_grid(features))) if is_pooled_by_attention else None
    if features.shape[1] != tower.trunk.num_features:
        return None
    return Features(pool(features), each_alone(lambda alone: pool(alone[:, 0, :, None, None]), features.movedim(1, -1)))


def _accepts(source: str) -> bool:
    if source.startswith(_LOCAL):
        return source != _LOCAL
    return source.count("/") == 1 if source.startswith(_HUB) else "/" in source


def _settings(source: str) -> dict[str, Any]:
    """What open_clip knows of MODEL/PRETRAINED."""
    import open_clip

    model_name, _, pretrained = split_revision(source)[0].partition("/")
    return open_clip.get_pretrained_cfg(model_name, pretrained)


def _corrected(source: str) -> str:
    """Under the plain name, weights that were trained with QuickGELU get GELU, and only a warning."""
    if source.startswith((_LOCAL, _HUB)) or "quickgelu" in source or not _settings(source).get("quick_gelu"):
        return source
    renamed = source.replace("/", "-quickgelu/", 1)
    return renamed if _settings(renamed) else source


def _repository(source: str) -> Repository | None:
    """None for a folder, and for weights that are not on the hub. A named architecture needs only its weights."""
    name, revision = split_revision(source)
    if name.startswith(_HUB):
        return Repository(name.removeprefix(_HUB), revision, _WEIGHTS, ("open_clip_config.json",))
    name = _settings(source).get("hf_hub", "").rstrip("/")
    return Repository(name, revision, _WEIGHTS) if name.count("/") == 1 else None


def _load(spec: str, source: str, device: str, progress: Progress) -> Backbone:
    folder = _download(spec, source, progress)
    progress(f"Loading {spec}", 0, 0)
    if source.startswith(_LOCAL):
        return OpenClipBackbone(spec, source, None, device)
    model_name, _, pretrained = split_revision(source)[0].partition("/")
    if folder is None:
        return OpenClipBackbone(spec, model_name, pretrained, device)
    if source.startswith(_HUB):
        backbone = OpenClipBackbone(spec, f"{_LOCAL}{folder}", None, device)
    else:
        settings = _settings(source)
        options = {f"image_{key}": settings[key] for key in _PREPROCESSING if key in settings}
        options["force_quick_gelu"] = settings.get("quick_gelu", False)
        backbone = OpenClipBackbone(spec, model_name, str(folder / _WEIGHTS), device, **options)
    backbone.revision = folder.name
    return backbone


def _download(spec: str, source: str, progress: Progress) -> Path | None:
    """None for weights that open_clip finds itself: in a folder, elsewhere than the hub, or in another format."""
    repository = _repository(source)
    try:
        return repository and download_model(spec, repository, progress)
    except NoSafetensorsError:
        if source.startswith(_HUB):
            raise
        return None


def _is_downloaded(source: str) -> bool:
    repository = _repository(source)
    return repository is not None and downloaded(repository) is not None


LOADER = Loader(
    "open_clip",
    ("MODEL/PRETRAINED", f"{_HUB}ORG/NAME", f"{_LOCAL}PATH"),
    _load,
    accepts=_accepts,
    folder_mark=_LOCAL,
    is_downloaded=_is_downloaded,
    corrected=_corrected,
)
