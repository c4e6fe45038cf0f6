"""From a backbone's name to a loaded model, in the precision that suits this machine."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from hcep_core.backbones import huggingface, openclip
from hcep_core.backbones.base import Backbone, Loader, split_revision
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError, describe_error, is_out_of_memory
from hcep_core.runtime.precision import choose_precision
from hcep_core.runtime.progress import Progress, silent

LOADERS: list[Loader] = [
    openclip.LOADER,
    huggingface.LOADER,
]


@dataclass(frozen=True)
class Preset:
    source: str
    summary: str
    has_text: bool
    cpu_seconds: float
    """Rough seconds an image on two cores in float32, for estimates."""
    revision: str | None = None
    """Fixed, so that bundled and cached embeddings stay true of it."""
    stretches: bool = False
    """As ``Backbone.stretches``, known without loading it."""


DEFAULT_BACKBONE = "siglip-base"
PRESETS = {
    "siglip-base": Preset(
        "hf:google/siglip-base-patch16-224",
        "images and text, 0.8 GB",
        True,
        0.3,
        "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
        stretches=True,
    ),
    "siglip2-base": Preset(
        "hf:google/siglip2-base-patch16-224",
        "images and text in many languages, 1.5 GB",
        True,
        0.3,
        "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
        stretches=True,
    ),
    "clip-vit-l14": Preset(
        "open_clip:ViT-L-14-quickgelu/openai",
        "the papers' backbone, 1.7 GB",
        True,
        1.3,
        "18d0535469bb561bf468d76c1d73aa35156c922b",
    ),
    "clip-vit-b32": Preset(
        "open_clip:ViT-B-32-quickgelu/openai",
        "images and text, 0.6 GB",
        True,
        0.1,
        "a6f597a30f7b82c51704746581f9a4e41421e878",
    ),
    "dinov2-small": Preset(
        "hf:facebook/dinov2-small", "images only, 0.1 GB", False, 0.12, "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    ),
}

_loaded: dict[tuple[str, str], Backbone] = {}
_loading = threading.Lock()


def _parse(spec: str) -> tuple[Loader | None, str]:
    """The loader that ``prefix:source`` asks for, if there is one, and the source."""
    prefix, _, source = spec.partition(":")
    loader = next((loader for loader in LOADERS if loader.prefix == prefix), None)
    return loader, source


def _require_loader(spec: str) -> tuple[Loader, str]:
    loader, source = _parse(spec)
    if loader is None or not loader.accepts(source):
        forms = [f"{known.prefix}:{form}" for known in LOADERS for form in known.forms]
        *others, last = [*PRESETS, *forms]
        raise HcepError(f"Unknown backbone '{spec}'. Use {', '.join(others)} or {last}.")
    return loader, source


def as_preset(spec: str) -> str:
    """The name of the preset that a spec stands for, with its prefix or without, or else the spec itself."""
    for name, preset in PRESETS.items():
        if spec in (preset.source, _parse(preset.source)[1]):
            return name
    return spec


def canonical_spec(spec: str) -> str:
    """One name for one model: a preset's name where there is one, and absolute paths."""
    spec = as_preset(spec.strip())
    if split_revision(spec)[0] in PRESETS:
        return spec
    loader, source = _require_loader(spec)
    folder = loader.folder_in(source)
    if folder is None or not folder.expanduser().is_dir():
        return as_preset(f"{loader.prefix}:{loader.corrected(source)}")
    return f"{loader.prefix}:{loader.folder_mark}{folder.expanduser().resolve()}"


def pinned(spec: str, revision: str | None) -> str:
    """The name that loads this revision of a model."""
    usual = PRESETS[spec].revision if spec in PRESETS else split_revision(spec)[1]
    return spec if revision in (None, usual) else f"{spec}@{revision}"


def full_spec(spec: str) -> str:
    """``prefix:source``, with a preset spelt out and at its revision."""
    name, revision = split_revision(spec)
    if name not in PRESETS:
        return spec
    return "@".join(filter(None, [PRESETS[name].source, revision or PRESETS[name].revision]))


def local_folder(spec: str) -> Path | None:
    """The folder that a backbone's name points at, if it names one."""
    loader, source = _parse(spec)
    folder = loader.folder_in(source) if loader else None
    return folder if folder and folder.is_absolute() else None


def is_loaded(spec: str) -> bool:
    return any(name == spec for name, _ in _loaded)


def is_known_to_stretch(spec: str) -> bool:
    name = split_revision(spec)[0]
    return name in PRESETS and PRESETS[name].stretches


def is_available_offline(spec: str) -> bool:
    """False if loading it may start a download."""
    if is_loaded(spec) or local_folder(spec):
        return True
    loader, source = _parse(full_spec(spec))
    return loader is not None and loader.is_downloaded(source)


def load_backbone(spec: str = DEFAULT_BACKBONE, device: str | None = None, progress: Progress = silent) -> Backbone:
    """Load a backbone, downloading it the first time. It is in float32. Later calls return the same instance."""
    name = canonical_spec(spec)
    device = resolve_device(device)
    with _loading:
        if (name, device) not in _loaded:
            try:
                loader, source = _require_loader(full_spec(name))
                backbone = loader.load(name, source, device, progress)
            except HcepError:
                raise
            except Exception as error:  # the loaders raise a dozen unrelated types
                if is_out_of_memory(error):
                    raise HcepError(f"The backbone '{spec}' could not be loaded. {describe_error(error)}") from error
                lines = str(error).strip().splitlines()
                reason = lines[0] if lines else type(error).__name__
                raise HcepError(
                    f"The backbone '{spec}' could not be loaded ({reason}). Check its name. A model must be "
                    "downloaded once, which needs a connection to huggingface.co."
                ) from error
            _loaded[name, device] = backbone
            _loaded.setdefault((pinned(name, backbone.revision), device), backbone)
        return _loaded[name, device]


def precision_for(
    spec: str, device: str | None, asked: str | None, progress: Progress = silent, earlier: str | None = None
) -> str:
    """What ``choose_precision`` gives for a backbone, which loads only if a precision must be tried on it."""

    def cosine_at(precision: str) -> float:
        backbone = load_backbone(spec, device, progress)
        progress("Choosing the precision", 0, 0)
        with suppress(HcepError, RuntimeError, AttributeError):
            return backbone.at(precision).cosine_to_float32
        return 0.0

    return choose_precision(spec, resolve_device(device), asked, earlier, cosine_at)


def load_encoder(spec: str, device: str | None, precision: str | None = None, progress: Progress = silent) -> Backbone:
    """A backbone in the precision to embed images with."""
    chosen = precision_for(spec, device, precision, progress)
    return load_backbone(spec, device, progress).at(chosen)
