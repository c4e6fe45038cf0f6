"""From a backbone's name to a loaded model, shared by the whole process."""

import io
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcep_core.backbones.base import Backbone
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

_MODEL_FILES = ["*.json", "*.safetensors", "*.model", "*.txt"]
_loaded: dict[tuple[str, str], Backbone] = {}
_loading = threading.Lock()


def canonical_spec(spec: str) -> str:
    """One name for one model: a preset's name where there is one, and absolute paths."""
    spec = next((name for name, preset in PRESETS.items() if preset.source == spec), spec.strip())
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
        folder = Path(source) if Path(source).is_dir() else _download(spec, source, progress)
    progress(f"Loading {spec}", 0, 0)
    if folder:
        from hcep_core.backbones.huggingface import TransformersBackbone

        return TransformersBackbone(spec, folder, device)
    from hcep_core.backbones.openclip import OpenClipBackbone

    if source.startswith("local-dir:"):
        return OpenClipBackbone(spec, source, None, device)
    model_name, _, pretrained = source.partition("/")
    return OpenClipBackbone(spec, model_name, pretrained, device)


def _download(spec: str, repository: str, progress: Progress) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache
    from tqdm import tqdm

    weights = try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(weights, str) and (Path(weights).parent / "preprocessor_config.json").exists():
        return Path(weights).parent
    state = {"done": 0, "total": 0}

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **{**options, "file": io.StringIO(), "disable": False})

        def update(self, n: float | None = 1) -> None:
            super().update(n)
            if self.unit == "B":
                state.update(done=int(self.n) >> 20, total=int(self.total or 0) >> 20)

    outcome: list[Any] = []

    def fetch() -> None:
        try:
            # The weights come last, so that their presence means that the download is whole.
            snapshot_download(repository, allow_patterns=_MODEL_FILES, ignore_patterns="*.safetensors", tqdm_class=Bar)
            outcome.append(snapshot_download(repository, allow_patterns=_MODEL_FILES, tqdm_class=Bar))
        except Exception as error:
            outcome.append(error)

    # The hub reports from its own threads, but a caller's progress may only work on the caller's.
    thread = threading.Thread(target=fetch, daemon=True)
    thread.start()
    while thread.is_alive():
        progress(f"Downloading {spec} (MB)", state["done"], state["total"])
        thread.join(0.25)
    if isinstance(outcome[0], Exception):
        raise HcepError(
            f"The model '{spec}' must be downloaded once, and the download failed ({type(outcome[0]).__name__}). "
            f"Check the name and the connection to huggingface.co, or copy {repository} from another machine's "
            "Hugging Face cache."
        ) from outcome[0]
    return Path(outcome[0])
