"""Where workspaces are, and the manifest that says what each one holds.

A workspace is a set of named artifacts, such as `dataset` or `concepts`, each a folder whose files never change.
The manifest lists them under the key `parts`. See docs/workspace-format.md.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.paths import ASSETS, home

FORMAT = 3
MANIFEST = "manifest.json"
MANIFEST_COPY = "manifest-copy"
BUNDLED = ASSETS / "workspaces"
_PLAIN_FILE = re.compile(r"[a-z0-9][a-z0-9_-]*(\.[a-z]+)?")
_FIELDS = {"backbone": str | None, "n_images": int, "n_classes": int, "description": str, "parts": dict}


class Artifact(TypedDict):
    folder: str
    made_from: dict[str, str]
    """The identity that each of its inputs had when it was computed."""
    files: dict[str, int]
    """Each file's size."""
    identity: NotRequired[str]
    """What stands for it in ``made_from``, if not its folder. A dataset keeps its own for as long as its rows do."""


class ImageSettings(TypedDict):
    """The fields of ``Preprocessing``."""

    windows: Mapping[str, Sequence[float]]
    crop: bool
    legacy_decoding: bool


class BuildMetadata(TypedDict):
    """The keys of the manifest that a build sets."""

    backbone: str | None
    backbone_trusted: bool
    has_text: bool
    preprocessing: Mapping[str, object] | None
    n_images: int
    n_classes: int
    seed: int
    source: str
    description: str
    precision: NotRequired[str | None]
    image_settings: NotRequired[ImageSettings]
    revision: NotRequired[str | None]
    """The backbone's commit on the hub."""
    readings: NotRequired[Mapping[str, Mapping[str, object]]]
    """By source, the tables, columns and encoding that the user chose."""


class ModelRecord(TypedDict):
    """How to load the user's own model again."""

    spec: str | None
    """Its absolute path, or its name and revision on the hub. None for a module in Python."""
    options: dict[str, Any]
    """The fields of ``ModelOptions``."""
    match: dict[str, str]
    fingerprint: list[float]
    """Some of its outputs for the example photos."""


class Manifest(BuildMetadata):
    format: int
    version: NotRequired[str]
    """Of the product that last wrote it."""
    parts: dict[str, Artifact]
    added_from: NotRequired[list[str]]
    """The source of each batch of images that was added."""
    also_read: NotRequired[list[str]]
    """The sources of other test images, and of earlier builds."""
    model: NotRequired[ModelRecord | None]
    """The one that was audited last."""
    attempt: NotRequired[ModelRecord | None]
    """One that was tried since, and whose answers looked like a mistake."""


class Summary(TypedDict):
    """One workspace in a list. Its backbone and sizes are None if it cannot be opened."""

    name: str
    backbone: str | None
    n_images: int | None
    n_classes: int | None
    description: str | None
    bundled: bool
    error: NotRequired[str]


class NewerFormatError(HcepError):
    """The workspace may be whole, so it must never be replaced as a damaged one can be."""


def check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .+-]{0,58}\w)?", name):
        raise HcepError(
            f"'{name}' cannot name a workspace. Use up to 60 letters, digits, spaces, dots and dashes, "
            "starting and ending with a letter or digit."
        )
    return name


def is_taken(name: str) -> bool:
    """Whether a workspace has this name, ignoring case as some file systems do."""
    return name.casefold() in map(str.casefold, workspace_names())


def suggest_name(text: str) -> str:
    """A valid name like some text, which no workspace has yet."""
    stem = re.sub(r"[\W_]+", "-", text)[:50].strip("-") or "workspace"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if not is_taken(name))


def own_folder(name: str) -> Path:
    return home() / "workspaces" / check_name(name)


def workspace_names() -> list[str]:
    """The bundled ones, `imagenet` first, then the user's own."""
    bundled = sorted(_names_in(BUNDLED), key=lambda name: name != "imagenet")
    return list(dict.fromkeys([*bundled, *_names_in(home() / "workspaces")]))


def _names_in(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("[!.]*") if path.is_dir())


def locate(name: str) -> Path:
    """The user's workspace of that name, or else the bundled one."""
    for folder in (own_folder(name), BUNDLED / name):
        if folder.is_dir():
            return folder
    raise HcepError(f"There is no workspace '{name}'. Choose from {name_some(workspace_names(), 12)}, or build it.")


def is_copy_of_demo(name: str) -> bool:
    return own_folder(name).is_dir() and (BUNDLED / name).is_dir()


def parse_manifest(data: bytes, name: str) -> Manifest:
    """Check a manifest. Its folder and file names are plain, so none can lead outside the workspace."""
    try:
        manifest = json.loads(data)
        if manifest["format"] > FORMAT:
            raise NewerFormatError(
                f"The workspace '{name}' has format {manifest['format']}, from a newer version of HCEP Explorer; "
                f"this one reads up to {FORMAT}. Upgrade to open it."
            )
        sound = all(isinstance(manifest[key], kind) for key, kind in _FIELDS.items())
        for key, artifact in manifest["parts"].items():
            sound &= all(_PLAIN_FILE.fullmatch(text) for text in (key, artifact["folder"], *artifact["files"]))
            sound &= isinstance(artifact["made_from"], dict)
            sound &= all(isinstance(size, int) for size in artifact["files"].values())
        if not sound or not {"dataset", "hierarchy", "pursuit"} <= manifest["parts"].keys():
            raise ValueError("unsound")
    except HcepError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise HcepError(f"The {MANIFEST} of '{name}' is damaged. Import a backup, or build it again.") from error
    return manifest


def files_in(manifest: Manifest) -> list[str]:
    """The path of every file of every artifact, from the workspace's folder."""
    return [f"{artifact['folder']}/{file}" for artifact in manifest["parts"].values() for file in artifact["files"]]


def read_manifest(folder: Path) -> Manifest:
    try:
        return parse_manifest((folder / MANIFEST).read_bytes(), folder.name)
    except FileNotFoundError as error:
        raise HcepError(f"The {MANIFEST} of '{folder.name}' is missing. Import a backup, or build it again.") from error


def salvage_manifest(folder: Path) -> Manifest | None:
    """For building again: the manifest, or else its spare copy. One of a newer format is never passed over."""
    for file in (MANIFEST, MANIFEST_COPY):
        try:
            return parse_manifest((folder / file).read_bytes(), folder.name)
        except NewerFormatError:
            raise
        except (HcepError, OSError):
            continue
    return None


def own_manifests() -> dict[str, Manifest]:
    """The manifests of the user's workspaces that can be read, by name."""
    found = {}
    for name in _names_in(home() / "workspaces"):
        with suppress(HcepError):
            if manifest := salvage_manifest(own_folder(name)):
                found[name] = manifest
    return found


def _summarise(name: str) -> Summary:
    try:
        folder = locate(name)
        manifest = read_manifest(folder)
    except HcepError as error:
        return Summary(
            name=name, backbone=None, n_images=None, n_classes=None, description=None, bundled=False, error=str(error)
        )
    return Summary(
        name=name,
        backbone=manifest["backbone"],
        n_images=manifest["n_images"],
        n_classes=manifest["n_classes"],
        description=manifest["description"],
        bundled=folder.parent == BUNDLED,
    )


def list_workspaces() -> list[Summary]:
    """Every workspace's name, backbone and size. One that cannot be opened has an ``error`` too."""
    return [_summarise(name) for name in workspace_names()]
