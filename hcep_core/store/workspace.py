"""An open workspace: one unchanging view of what is on the disk, each artifact read when first needed."""

import gc
import json
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np

from hcep_core.backbones.images import Preprocessing
from hcep_core.backbones.registry import DEFAULT_BACKBONE, PRESETS, pinned
from hcep_core.datasets.dataset import TEST, VAL
from hcep_core.hierarchy.edits import graft
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.pursuit.comparison import MethodComparison
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.linear import Linear
from hcep_core.pursuit.parameters import Fit
from hcep_core.pursuit.refitting import PastTuning, Targets, reusable_tuning, tuning_of
from hcep_core.pursuit.solvers.base import TrainingSet
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.devices import Backend, resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.classifier import read_fit, read_tunings
from hcep_core.store.files import read_arrays, read_json
from hcep_core.store.images import ImageSet
from hcep_core.store.labels import Labelling, LabelLog, built_labelling, replay
from hcep_core.store.manifest import BUNDLED, Manifest, locate, read_manifest, salvage_manifest, workspace_names
from hcep_core.store.migrations import upgraded_image_settings, upgraded_made_from, upgraded_precision
from hcep_core.store.transactions import Draft, draft_of

T = TypeVar("T")
EVALUATIONS = ("evaluation", "evaluation-other")
WEIGHTS = "weights.safetensors"
Status = Literal["ready", "missing", "stale", "damaged"]
_BUILT = ("dataset", "hierarchy", "pursuit", "labels")


class _ArtifactError(HcepError):
    """Its message names an artifact and a remedy already."""


class OutdatedViewError(_ArtifactError):
    """Later writes have removed files that this view had yet to read."""


class Workspace:
    """Get one from ``read_workspace``. After a change, read it again: this one still shows the state before."""

    def __init__(self, folder: Path, manifest: Manifest, device: str) -> None:
        self.folder = folder
        self.manifest = manifest
        self.device = device
        self.name = folder.name
        self.bundled = folder.parent == BUNDLED
        self.backbone = manifest["backbone"]
        self.seed = manifest.get("seed", 0)
        self._remembered: dict[Any, Any] = {}

    def remember(self, key: Any, compute: Callable[[], T]) -> T:
        """Compute something from this view once, for all who share it. Only the latest 64 results are kept."""
        value = self._remembered[key] if key in self._remembered else compute()
        others = [item for item in list(self._remembered.items()) if item[0] != key]
        self._remembered = dict([*others[-63:], (key, value)])
        return value

    def state(self, *but_for: str) -> frozenset[str]:
        """Something that differs after any write, except one of these artifacts."""
        parts = self.manifest["parts"]
        return frozenset(entry["folder"] for artifact, entry in parts.items() if artifact not in but_for)

    def stamp(self, *artifacts: str) -> dict[str, str]:
        """The present identity of each, as ``made_from`` records it. Renaming a node does not change the tree's."""
        return {artifact: self._identity(artifact) for artifact in artifacts}

    def _identity(self, artifact: str) -> str:
        if artifact == "hierarchy":
            return self.tree.fingerprint
        if artifact == "labels":
            return self._labels_identity
        entry = self.manifest["parts"].get(artifact)
        return entry.get("identity", entry["folder"]) if entry else ""

    @cached_property
    def _labels_identity(self) -> str:
        """Empty for as long as the classes, labels and splits are those that the workspace was built with."""
        if "labels" not in self.manifest["parts"] and not self.source_images.batches.any():
            return ""
        return "" if self.labelling.fingerprint == self.built_labelling.fingerprint else self.labelling.fingerprint

    def broken_file(self, artifact: str, only: str | None = None) -> str | None:
        """The first file of an artifact that is missing or has the wrong size. With ``only``, no other is looked at."""
        for file, size in self.manifest["parts"][artifact]["files"].items():
            path = self.folder_of(artifact) / file
            if only in (None, file) and not (path.is_file() and path.stat().st_size == size):
                return file
        return None

    def status(self, artifact: str) -> Status:
        if artifact not in self.manifest["parts"]:
            return "missing"
        if self.changes_under(artifact):
            return "stale"
        return "damaged" if self.broken_file(artifact) else "ready"

    def first_ready(self, *artifacts: str) -> str | None:
        return next((artifact for artifact in artifacts if self.status(artifact) == "ready"), None)

    def changes_under(self, artifact: str) -> set[str]:
        """The artifacts that have changed since one was made from them."""
        made_from = upgraded_made_from(artifact, self.manifest["parts"][artifact])
        return {other for other, identity in made_from.items() if identity != self._identity(other)}

    def folder_of(self, artifact: str) -> Path:
        return self.folder / self.manifest["parts"][artifact]["folder"]

    @contextmanager
    def reading(self, artifact: str, only: str | None = None) -> Iterator[Path]:
        """The folder of an artifact, for all its files or ``only`` one. Any failure to read them becomes a message."""
        remedy = "Import a backup, or " + ("build the workspace again." if artifact in _BUILT else "make it again.")
        if not self.folder.exists():
            raise HcepError(f"The workspace '{self.name}' has been deleted. Choose another.")
        if file := self.broken_file(artifact, only):
            latest = salvage_manifest(self.folder)
            if latest and self.manifest["parts"][artifact] not in latest["parts"].values():
                raise OutdatedViewError(f"'{self.name}' has changed since it was opened. Open it again.")
            raise _ArtifactError(
                f"The file {file} in the {artifact} of '{self.name}' is missing or cut short. {remedy}"
            )
        try:
            yield self.folder_of(artifact)
        except (MemoryError, _ArtifactError):
            raise
        except Exception as error:  # JSON, Parquet, NumPy and safetensors each have their own errors
            cause = str(error).partition(". ")[0]  # what follows is a remedy for some other case
            raise _ArtifactError(f"The {artifact} of '{self.name}' is damaged ({cause}). {remedy}") from error

    def read_json(self, artifact: str, file: str) -> Any:
        with self.reading(artifact, file) as folder:
            return read_json(folder / file)

    def read_arrays(self, artifact: str, file: str) -> dict[str, np.ndarray]:
        with self.reading(artifact, file) as folder:
            return read_arrays(folder / file)

    @contextmanager
    def updating(self, *unchanged: str) -> Iterator[Draft]:
        """A draft that is committed at the end, unless the dataset or any of ``unchanged`` has changed since."""
        with draft_of(self.name) as draft:
            yield draft
            draft.commit(self.manifest, unchanged)

    @cached_property
    def stored_tree(self) -> Hierarchy:
        """The tree as it was last saved. Classes may have come or gone since."""
        with self.reading("hierarchy", "tree.json") as folder:
            return Hierarchy.from_records(read_json(folder / "tree.json"))

    @cached_property
    def tree(self) -> Hierarchy:
        return graft(self.stored_tree, self.images.tree.classes, self.images.tree)

    @cached_property
    def source_images(self) -> ImageSet:
        """The images, with the labels and splits that they came with."""
        with self.reading("dataset") as folder:
            return ImageSet(folder)

    @cached_property
    def log(self) -> LabelLog:
        if "labels" not in self.manifest["parts"]:
            return LabelLog.empty()
        with self.reading("labels") as folder:
            return LabelLog.read(folder)

    @cached_property
    def labelling(self) -> Labelling:
        return replay(self.source_images, self.log)

    @cached_property
    def built_labelling(self) -> Labelling:
        return built_labelling(self.source_images)

    @cached_property
    def images(self) -> ImageSet:
        """The images, with their current labels. One that is dropped or has no label is in no split."""
        now = self.labelling
        return self.source_images.relabelled(now.tree, now.labels, now.split, now.is_labelled)

    @property
    def _fit_artifact(self) -> str:
        return "refit" if self._labels_identity and not self.labelling.by_names else "pursuit"

    @property
    def needs_refit(self) -> bool:
        return self._fit_artifact == "refit" and self.status("refit") != "ready"

    def fit_anew(self, progress: Progress = silent) -> tuple[Fit, list[PastTuning]]:
        """A fit to the current labels, and the tunings made since the build, to be stored with it.

        No model is loaded, so classes added since the build have no name embeddings.
        """
        return self.remember("fit", lambda: self._fit(progress))

    def _fit(self, progress: Progress) -> tuple[Fit, list[PastTuning]]:
        with self.reading("pursuit") as folder:
            built = read_fit(folder)
        names = built.names_of(self.tree.classes)
        targets = Targets.of(self.tree.classes, self._targets)
        first = self.built_labelling
        built_on = Targets.of(first.tree.classes, np.where(first.split == TEST, -1, first.labels))
        since = self._tunings_since_build()
        tuning = reusable_tuning([*tuning_of(built, built_on), *since], targets)
        embeddings = self.images.embeddings
        fit = fit_images(self.tree, embeddings, self._targets, self.seed, self.device, progress, names, tuning=tuning)
        return fit, since if tuning else [*since, *tuning_of(fit, targets)]

    def _tunings_since_build(self) -> list[PastTuning]:
        """They only save time, so it is no error if they cannot be read."""
        if "refit" in self.manifest["parts"] and "dataset" not in self.changes_under("refit"):
            with suppress(HcepError), self.reading("refit") as folder:
                return read_tunings(folder)
        return []

    @cached_property
    def pursuit(self) -> Pursuit:
        """The classifier for the current labels. If no such fit is stored, one is made."""
        tree = self.tree
        if self.needs_refit:
            return Pursuit(tree, self.fit_anew()[0], Backend(self.device))
        with self.reading(self._fit_artifact) as folder:
            return Pursuit(tree, read_fit(folder), Backend(self.device))

    @property
    def width(self) -> int:
        """The number of dimensions of an embedding."""
        return self.images.embeddings.shape[1] if self.manifest["n_images"] else self.pursuit.width

    @cached_property
    def leaves(self) -> np.ndarray:
        """(n,): each image's node, or -1."""
        return np.append(self.tree.leaves, -1)[self.images.targets(self.tree)]

    def images_in(self, nodes: np.ndarray) -> np.ndarray:
        """(n,): whether each image's leaf is among those that the mask ``nodes`` (nodes,) marks."""
        return np.append(nodes, False)[self.leaves]

    @property
    def _targets(self) -> np.ndarray:
        return np.where(self.images.split == TEST, -1, self.images.targets(self.tree))

    @cached_property
    def method_comparison(self) -> MethodComparison:
        if self.labelling.by_names:
            return MethodComparison(self.pursuit, None)
        training = TrainingSet(self.images.embeddings, self._targets, self.images.split == VAL)
        return MethodComparison(self.pursuit, training, self._evaluated_weights())

    def _evaluated_weights(self) -> dict[str, Linear]:
        """The weights of the methods that a current evaluation trained, so that they go on giving its answers."""
        for artifact in EVALUATIONS:
            if self.status(artifact) == "ready" and WEIGHTS in self.manifest["parts"][artifact]["files"]:
                arrays = self.read_arrays(artifact, WEIGHTS)
                return {method: Linear(array[:-1], array[-1]) for method, array in arrays.items()}
        return {}

    @property
    def has_text(self) -> bool:
        return PRESETS[self.backbone].has_text if self.backbone in PRESETS else bool(self.manifest.get("has_text"))

    @property
    def has_thumbnails(self) -> bool:
        """Stored, or drawn when asked for."""
        return bool(self.manifest["n_images"] and self.images.thumbnail(0))

    @property
    def text_backbone(self) -> str | None:
        """The backbone at its recorded revision, if it has a text encoder. To load it, use ``require_text``."""
        return pinned(self.backbone, self.manifest.get("revision")) if self.backbone and self.has_text else None

    @property
    def precision(self) -> str | None:
        """That of its embeddings, or None if they came ready."""
        return upgraded_precision(self.manifest)

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """What its images were embedded with, and later ones must be."""
        stored = upgraded_image_settings(self)
        windows = {sample_type: (low, high) for sample_type, (low, high) in stored["windows"].items()}
        return Preprocessing(windows, stored["crop"], stored["legacy_decoding"])

    def require_images(self) -> ImageSet:
        if not self.manifest["n_images"]:
            raise HcepError(f"'{self.name}' has class names but no images. Add some, or build one from images.")
        return self.images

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
        """The backbone to embed new images with. One that only a file names is refused, as it is untrusted."""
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
        return pinned(self.backbone, self.manifest.get("revision"))

    def require_text(self, purpose: str) -> str:
        """The backbone, if it has a text encoder. ``purpose`` follows "cannot": ``look for a phrase``."""
        if not self.has_text:
            has = f"uses '{self.backbone}', which encodes images only" if self.backbone else "names no backbone"
            raise HcepError(
                f"'{self.name}' {has}, so it cannot {purpose}. Build it with a backbone like {DEFAULT_BACKBONE}."
            )
        return self.require_backbone()


def read_workspace(name: str, device: str | None = None) -> Workspace:
    """The same object comes back until the workspace changes, so sessions share what it has loaded."""
    folder = locate(name)
    manifest = read_manifest(folder)
    return _shared(folder, json.dumps(manifest), resolve_device(device))


def salvage_workspace(name: str) -> Workspace | None:
    """Whatever can be opened of a workspace that may be damaged, to build again from."""
    folder = locate(name) if name in workspace_names() else None
    manifest = salvage_manifest(folder) if folder else None
    return Workspace(folder, manifest, "cpu") if folder and manifest else None


def close_unused() -> None:
    """Close the workspaces that nobody is using, as Windows cannot move a folder while a file in it is mapped."""
    _shared.cache_clear()
    gc.collect()


@lru_cache(6)
def _shared(folder: Path, manifest: str, device: str) -> Workspace:
    return Workspace(folder, json.loads(manifest), device)
