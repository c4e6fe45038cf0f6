"""An open workspace: one unchanging view of what is on the disk, each part read when first needed."""

import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from hcep_core.backbones.registry import PRESETS
from hcep_core.datasets.dataset import TEST, VAL
from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.arrays import Backend
from hcep_core.pursuit.evaluation import Contest
from hcep_core.pursuit.model import Pursuit
from hcep_core.pursuit.training_set import Training
from hcep_core.store.fit import read_fit
from hcep_core.store.images import ImageSet
from hcep_core.store.manifest import BUNDLED, Manifest, locate, read_manifest

T = TypeVar("T")
Status = Literal["ready", "missing", "stale", "damaged"]


class Workspace:
    def __init__(self, folder: Path, manifest: Manifest, device: str) -> None:
        self.folder = folder
        self.manifest = manifest
        self.device = device
        self.name = folder.name
        self.bundled = folder.parent == BUNDLED
        self.backbone = manifest["backbone"]
        self._remembered: dict[Any, Any] = {}

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        """Compute something from this view once, for all who share it. Only the latest 64 results are kept."""
        value = self._remembered[key] if key in self._remembered else compute()
        others = [item for item in list(self._remembered.items()) if item[0] != key]
        self._remembered = dict([*others[-63:], (key, value)])
        return value

    def stamp(self, *parts: str) -> dict[str, str]:
        """What identifies the present state of some parts. Renaming a node leaves the hierarchy's as it is."""
        return {part: self._identity(part) for part in parts}

    def _identity(self, part: str) -> str:
        if part == "hierarchy":
            return self.tree.fingerprint
        entry = self.manifest["parts"].get(part)
        return entry["folder"] if entry else ""

    def _broken_file(self, part: str) -> str | None:
        entry = self.manifest["parts"][part]
        paths = {self.folder / entry["folder"] / file: size for file, size in entry["files"].items()}
        return next((p.name for p, size in paths.items() if not p.is_file() or p.stat().st_size != size), None)

    def status(self, part: str) -> Status:
        if part not in self.manifest["parts"]:
            return "missing"
        made_from = self.manifest["parts"][part]["made_from"]
        if made_from != self.stamp(*made_from):
            return "stale"
        return "damaged" if self._broken_file(part) else "ready"

    @contextmanager
    def reading(self, part: str) -> Iterator[Path]:
        """The folder of a part. Any failure to make sense of it becomes a message."""
        remedy = "Import a backup, or " + (
            "build the workspace again." if part in ("dataset", "hierarchy", "pursuit") else "make it again."
        )
        if not self.folder.exists():
            raise HcepError(f"The workspace '{self.name}' has been deleted. Choose another.")
        if file := self._broken_file(part):
            if read_manifest(self.folder)["parts"].get(part) != self.manifest["parts"][part]:
                raise HcepError(f"'{self.name}' has changed since it was opened. Open it again.")
            raise HcepError(f"The file {file} in the {part} of '{self.name}' is missing or cut short. {remedy}")
        try:
            yield self.folder / self.manifest["parts"][part]["folder"]
        except MemoryError:
            raise
        except Exception as error:  # JSON, Parquet, NumPy and safetensors each have their own errors
            raise HcepError(f"The {part} of '{self.name}' is damaged ({error}). {remedy}") from error

    def read_json(self, part: str, file: str) -> Any:
        with self.reading(part) as folder:
            return json.loads((folder / file).read_bytes())

    @cached_property
    def tree(self) -> Hierarchy:
        with self.reading("hierarchy") as folder:
            return Hierarchy.from_records(json.loads((folder / "tree.json").read_bytes()))

    @cached_property
    def images(self) -> ImageSet:
        with self.reading("dataset") as folder:
            return ImageSet(folder)

    @cached_property
    def pursuit(self) -> Pursuit:
        tree = self.tree
        with self.reading("pursuit") as folder:
            return Pursuit(tree, read_fit(folder), Backend(self.device))

    @cached_property
    def leaves(self) -> np.ndarray:
        """(n,): each image's node."""
        return self.tree.leaves[self.images.targets(self.tree)]

    @cached_property
    def contest(self) -> Contest:
        if not self.manifest["n_images"]:
            return Contest(self.pursuit, None)
        images = self.images
        targets = np.where(images.split == TEST, -1, images.targets(self.tree))
        return Contest(self.pursuit, Training(images.embeddings, targets, images.split == VAL))

    @property
    def has_text(self) -> bool:
        return PRESETS[self.backbone].has_text if self.backbone in PRESETS else bool(self.manifest.get("has_text"))

    def require_classes(self, lacking: str) -> None:
        """Refuse what needs two classes or more. ``lacking`` follows "there is": ``nothing to score``."""
        if len(self.tree.leaves) > 1:
            return
        has = f"only one class, '{self.tree.names[0]}'" if self.images.is_labelled else "no labels"
        raise HcepError(
            f"'{self.name}' has {has}, so there is {lacking}. Find the groups in it on the Discover page or with "
            f"`hcep discover {shlex.quote(self.name)}`, or build it with two classes or more."
        )

    def require_backbone(self) -> str:
        """The backbone to embed new images with. One that a file merely names is not loaded on that file's word."""
        if self.backbone is None:
            raise HcepError(
                f"'{self.name}' was built from embeddings that name no backbone, so it cannot embed images. "
                "Give an .npz, or build it again with --backbone."
            )
        if self.backbone not in PRESETS and not self.manifest.get("backbone_trusted"):
            raise HcepError(
                f"The backbone '{self.backbone}' was named by a file, and is not loaded until you confirm it. "
                "Build again with --backbone, or import again with --trust-backbone."
            )
        return self.backbone


def read_workspace(name: str, device: str | None = None) -> Workspace:
    """The same object comes back until the workspace changes, so sessions share what it has loaded."""
    folder = locate(name)
    manifest = read_manifest(folder)
    return _shared(folder, json.dumps(manifest), resolve_device(device))


@lru_cache(6)
def _shared(folder: Path, manifest: str, device: str) -> Workspace:
    return Workspace(folder, json.loads(manifest), device)
