"""From a backbone's name to a loaded model, shared by the whole process."""

import threading
from dataclasses import dataclass
from pathlib import Path

from hcep_core.backbones.base import Backbone
from hcep_core.backbones.hub import download_model
from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent


@dataclass(frozen=True)
class Preset:
    source: str
    summary: str
    has_text: bool
    cpu_seconds: float
    """Rough seconds an image on two cores, for estimates before any have been timed."""


DEFAULT_BACKBONE = "siglip-base"
PRESETS = {
    "siglip-base": Preset("hf:google/siglip-base-patch16-224", "images and text, 0.8 GB", True, 0.3),
    "clip-vit-l14": Preset("open_clip:ViT-L-14-quickgelu/openai", "the papers' backbone, 1.7 GB", True, 1.3),
    "clip-vit-b32": Preset("open_clip:ViT-B-32-quickgelu/openai", "images and text, 0.6 GB", True, 0.1),
    "dinov2-small": Preset("hf:facebook/dinov2-small", "images only, 0.1 GB", False, 0.12),
}

_loaded: dict[tuple[str, str], Backbone] = {}
_loading = threading.Lock()


def as_preset(spec: str) -> str:
    """The name of the preset that a spec or a bare hub id stands for, or else the spec itself."""
    return next((name for name, preset in PRESETS.items() if preset.source in (spec, f"hf:{spec}")), spec)


def canonical_spec(spec: str) -> str:
    """One name for one model: a preset's name where there is one, and absolute paths."""
    spec = as_preset(spec.strip())
    if spec in PRESETS:
        return spec
    for prefix in ("open_clip:local-dir:", "hf:"):
        if spec.startswith(prefix) and (rest := spec.removeprefix(prefix)):
            folder = Path(rest).expanduser()
            return prefix + str(folder.resolve()) if folder.is_dir() else spec
    if spec.startswith("open_clip:") and "/" in spec:
        return spec
    raise HcepError(
        f"Unknown backbone '{spec}'. Use {', '.join(PRESETS)}, open_clip:MODEL/PRETRAINED, "
        "open_clip:local-dir:PATH or hf:REPO_OR_PATH."
    )


def local_folder(spec: str) -> Path | None:
    """The folder that a backbone's name points at, if it names one."""
    path = Path(spec.removeprefix("open_clip:local-dir:").removeprefix("hf:"))
    return path if path.is_absolute() else None


def is_loaded(spec: str) -> bool:
    return any(name == spec for name, _ in _loaded)


def load_backbone(spec: str = DEFAULT_BACKBONE, device: str | None = None, progress: Progress = silent) -> Backbone:
    """Load a backbone, downloading it the first time. Later calls return the same instance."""
    key = (canonical_spec(spec), resolve_device(device))
    with _loading:
        if key not in _loaded:
            try:
                _loaded[key] = _load(*key, progress)
            except HcepError:
                raise
            except Exception as error:  # the loaders raise a dozen unrelated types
                reason = (str(error).strip().splitlines() or [type(error).__name__])[0]
                raise HcepError(
                    f"The backbone '{spec}' could not be loaded ({reason}). Check its name. A model must be "
                    "downloaded once, which needs a connection to huggingface.co."
                ) from error
        return _loaded[key]


def _load(spec: str, device: str, progress: Progress) -> Backbone:
    loader, _, source = (PRESETS[spec].source if spec in PRESETS else spec).partition(":")
    folder = None
    if loader == "hf":
        folder = Path(source) if Path(source).is_dir() else download_model(spec, source, progress)
    progress(f"Loading {spec}", 0, 0)
    if folder:
        from hcep_core.backbones.huggingface import TransformersBackbone

        return TransformersBackbone(spec, folder, device)
    from hcep_core.backbones.openclip import OpenClipBackbone

    if source.startswith("local-dir:"):
        return OpenClipBackbone(spec, source, None, device)
    model_name, _, pretrained = source.partition("/")
    return OpenClipBackbone(spec, model_name, pretrained, device)
