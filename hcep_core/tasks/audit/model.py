"""The user's own model in a workspace: finding it, matching its classes, and running it on the pictures."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from PIL import Image

from hcep_core.backbones.base import split_revision
from hcep_core.backbones.batches import pool_of_cores, read_ahead
from hcep_core.backbones.huggingface import download_folder
from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.timm_models import imagenet_names
from hcep_core.classifiers.base import Classifier, ModelOptions, Preprocess
from hcep_core.classifiers.registry import is_hub_name, load_module, load_path
from hcep_core.files.text import loose
from hcep_core.hierarchy.matching import are_unnamed, match_outputs
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.paths import ASSETS
from hcep_core.runtime.progress import Progress
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.audit import Match
from hcep_core.store.manifest import ModelRecord
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.audit.results import EXAMPLE
from hcep_core.tasks.build.sources import Originals
from hcep_core.tasks.labels.lookup import ClassLookup, node_numbers

T = TypeVar("T")
_AHEAD = 16
_FINGERPRINT = 12


class ModelRequest(NamedTuple):
    model: Any = None
    """A path, a name on the hub or a module. None stands for the one that the workspace remembers."""
    options: ModelOptions = ModelOptions()
    match: Mapping[str, str] = {}
    """For some outputs, by number or else by name, the workspace's class. An empty text is no class."""
    preprocess: Preprocess | None = None

    def over(self, record: ModelRecord) -> Self:
        """With whatever it leaves unsaid taken from an earlier one."""
        said = {key: value for key, value in self.options._asdict().items() if value}
        options = ModelOptions(**record["options"] | said)
        return self._replace(
            model=self.model or record["spec"], options=options, match={**record["match"], **self.match}
        )


class OwnModel:
    def __init__(self, workspace: Workspace, request: ModelRequest, progress: Progress) -> None:
        if not request.model:
            raise HcepError(
                f"'{workspace.name}' has no model that can be loaded. Give one to `hcep audit` with --model or, if it "
                "was a module in Python, pass that again."
            )
        if not workspace.images.stores_thumbnails and not workspace.has_thumbnails:
            raise HcepError(
                f"'{workspace.name}' holds embeddings but no pictures to run a model on. Build it from the images, or "
                "give a table of the model's answers with --predictions."
            )
        request.options.check()
        self.workspace = workspace
        self._request = request
        self._progress = progress
        self.spec: str | None = None
        if isinstance(request.model, str | Path):
            self.spec, path = _locate(str(request.model), progress)
            progress("Loading the model", 0, 0)
            self.classifier = _load(path, _state_of(path), json.dumps(request.options), workspace.device)
        else:
            self.classifier = load_module(request.model, request.preprocess, request.options, workspace.device)
        self.notes: list[str] = []
        if self.classifier.preprocessor.is_guessed:
            guess = self.classifier.preprocessor.description
            self.notes.append(f"The model does not say how its input is prepared, so it gets {guess}.")
        self.names = self._names()
        self.nodes = self._match()
        """(outputs,): the node of the workspace's tree that each stands for, or -1."""
        self._lock = Lock()

    @classmethod
    def remembered(cls, workspace: Workspace, request: ModelRequest, progress: Progress) -> Self:
        """The one that was audited, provided that it still gives the same answers."""
        record = workspace.manifest.get("model")
        model = cls(workspace, request.over(record) if record else request, progress)
        now = model.record["fingerprint"]
        if record and (
            len(now) != len(record["fingerprint"]) or not np.allclose(now, record["fingerprint"], 0.02, 0.02)
        ):
            raise HcepError(f"The model '{model.title}' has changed since its audit. Audit it again.")
        return model

    @property
    def title(self) -> str:
        if self.spec is None:
            return type(self._request.model).__name__
        if self.spec == EXAMPLE:
            return "the example model"
        return Path(self.spec).name if Path(self.spec).is_absolute() else split_revision(self.spec)[0]

    @property
    def record(self) -> ModelRecord:
        options = json.loads(json.dumps(self._request.options._asdict()))  # as the manifest will give them back
        fingerprint = self.classifier.probe[0].ravel()[:_FINGERPRINT].astype(float).round(3).tolist()
        return ModelRecord(spec=self.spec, options=options, match=dict(self._request.match), fingerprint=fingerprint)

    def _names(self) -> Sequence[str]:
        count = self.classifier.n_outputs
        names = self.classifier.names or [f"LABEL_{number}" for number in range(count)]
        is_imagenet = count == 1000 and are_unnamed(names)
        return imagenet_names() if is_imagenet and any(match_outputs(imagenet_names(), self.workspace.tree)) else names

    def _match(self) -> np.ndarray:
        tree = self.workspace.tree
        lookup = ClassLookup(self.workspace)
        numbers = node_numbers(tree)
        # The model may know the classes that the source had, which have since been split.
        source = self.workspace.source_images.tree if are_unnamed(self.names) else tree
        labels = match_outputs(self.names, source if len(source.leaves) == len(self.names) else tree)
        if are_unnamed(self.names) and any(labels):
            self.notes.append("The model does not name its classes, so they are taken in alphabetical order.")
        labels = [lookup.nearest_node(label or name) or "" for label, name in zip(labels, self.names, strict=True)]
        for output, text in self._request.match.items():
            label = lookup.nearest_node(text) if text else ""
            if label is None:
                raise HcepError(f"'{text}' names no one class here. Use one of {name_some(tree.classes)}.")
            for number in self._outputs_named(output):
                labels[number] = label
        return np.array([numbers.get(label, -1) for label in labels])

    def _outputs_named(self, text: str) -> list[int]:
        if text.isdecimal() and int(text) < len(self.names):
            return [int(text)]
        if numbers := [number for number, name in enumerate(self.names) if loose(name) == loose(text)]:
            return numbers
        raise HcepError(f"The model has no class '{text}'. Use its number from 0, or one of {name_some(self.names)}.")

    def label_of(self, node: int) -> str:
        return self.workspace.tree.nodes[node].label or self.workspace.tree.ids[node]

    @property
    def matching(self) -> list[Match]:
        is_named = not are_unnamed(self.names)
        return [
            Match(output=output, name=name if is_named else None, label=self.label_of(node) if node >= 0 else None)
            for output, (name, node) in enumerate(zip(self.names, self.nodes.tolist(), strict=True))
        ]

    @property
    def texts(self) -> list[str]:
        """Each output as a prediction."""
        return [own["label"] or name.partition(",")[0] for own, name in zip(self.matching, self.names, strict=True)]

    @cached_property
    def truth(self) -> np.ndarray:
        """(n,): for each image, the lowest node on its label's path that the model has an output for, or -1."""
        tree = self.workspace.tree
        lowest = np.append(np.where(np.isin(tree.paths, self.nodes), tree.paths, -1).max(1), -1)
        return np.where(self.workspace.labelling.given != "", lowest[self.workspace.leaves], -1)

    def outputs_under(self, node: int) -> np.ndarray:
        """(outputs,) booleans."""
        return np.append(self.workspace.tree.subtree(node), False)[self.nodes]

    @cached_property
    def _originals(self) -> Originals | None:
        """None for a demo or an imported workspace, which knows no source."""
        return Originals(self.workspace, self._progress) if self.workspace.manifest.get("source") else None

    @property
    def sees_thumbnails(self) -> bool:
        return self._originals is None

    def picture(self, row: int) -> Image.Image:
        """Raises ``ImageError`` if its file is gone or has changed."""
        with self._lock:
            data = self._originals.fetch(row).data if self._originals else self.workspace.images.thumbnail(row)
        return decode_image(data or b"", self.workspace.preprocessing)

    def each(self, work: Callable[[int], T], numbers: Iterable[int], stage: str = "") -> Iterator[tuple[int, T]]:
        """Do some work for each number, on all cores. Those that meet an unreadable picture are passed over."""
        numbers = list(numbers)
        for done, (number, result) in enumerate(read_ahead(work, numbers, _AHEAD, pool_of_cores(len(numbers)))):
            if stage:
                self._progress(stage, done, len(numbers))
            if not isinstance(result, ImageError):
                yield number, result

    def require_pictures(self, n_seen: int, n_wanted: int) -> None:
        if 2 * n_seen <= n_wanted:
            raise HcepError(
                f"The model needs the pictures of '{self.workspace.name}', and most are not where they were read from. "
                "Build it again from the images, or give a table of the model's answers with --predictions."
            )
        if n_seen < n_wanted:
            self.notes.append(f"Pictures that are gone or have changed were left out: {n_wanted - n_seen:,}.")


def _locate(text: str, progress: Progress) -> tuple[str, Path]:
    """What the workspace is to remember a model by, and where its files are."""
    text = text.strip().removeprefix("hf:").removeprefix("hf-hub:").removeprefix("hf_hub:")
    if text == EXAMPLE and not Path(text).exists():
        return text, ASSETS / "example-model"
    if is_hub_name(text) and not confinement():
        folder = download_folder(text, text, progress)
        return f"{split_revision(text)[0]}@{folder.name}", folder
    path = Path(check_readable(text)).expanduser().absolute()
    for file in (path if path.is_dir() else path.parent).glob("*") if confinement() else ():
        check_readable(str(file))  # a link among its files could lead anywhere
    return str(path), path


def _state_of(path: Path) -> tuple[int, ...]:
    """Changes when a model is saved again."""
    return tuple(file.stat().st_mtime_ns for file in (path, *path.glob("*")) if file.exists())


@lru_cache(1)
def _load(path: Path, _state: tuple[int, ...], options: str, device: str) -> Classifier:
    return load_path(path, ModelOptions(*json.loads(options)), device)
