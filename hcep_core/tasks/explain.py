"""Explaining images as paths down a workspace's tree, for ``hcep explain`` and for the Explain page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cache, cached_property, partial
from itertools import chain, count
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np
from PIL import Image

from hcep_core.backbones.images import ImageError, decode_image, read_image_file
from hcep_core.backbones.patches import Patches
from hcep_core.datasets.listings import has_image_suffix, legible, list_folder
from hcep_core.figures.overlays import overlay
from hcep_core.linalg.vectors import check_shape, unit_rows
from hcep_core.pursuit.explanation import Explanation, Fork, explain, fork_between, forks_along, steps_worth_showing
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS, check_method
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.precision import asked_precision
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.bundled import EXAMPLES, example_names
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.embed.images import Source, embed_files, is_embeddings_file, open_matching
from hcep_core.tasks.heatmaps import Heatmaps, embed_with_patches

_OVERLAY_PIXELS = 1024
_LONGEST_NAME = 30


class ExplanationRecord(TypedDict):
    """An ``Explanation`` as plain data, with its steps under ``path``."""

    file: str
    label: str
    leaf: str
    confidence: float
    sure_steps: int
    unfamiliar: bool
    path: list[Mapping[str, Any]]
    alternatives: list[Mapping[str, Any]]


class Failure(TypedDict):
    file: str
    error: str


class _Input(NamedTuple):
    """One image to explain."""

    file: str
    content: Source | np.ndarray | str
    """A function that reads it, its embedding (d,), or the reason why it has neither."""


def explain_files(
    workspace: str,
    inputs: Sequence[str | Path],
    *,
    method: str = DEFAULT_METHOD,
    beam: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
    where: bool = False,
    out: str | Path | None = None,
    precision: str | None = None,
) -> list[ExplanationRecord | Failure]:
    """Explain images, folders of them and embeddings files, as ``hcep explain`` does. A bad file gets an ``error``.

    With ``where`` each step gains a ``heatmap``. ``out`` implies that, and is a folder to draw them in.
    """
    opened = read_workspace(workspace, device)
    opened.require_classes("no path to explain")
    check_method(method)
    asked_precision(precision)
    paths = [inputs] if isinstance(inputs, str | Path) else inputs
    images = [image for path in paths for image in _inputs_at(opened, Path(path).expanduser())]

    if not where and out is None:
        return _explain(opened, _embedded(opened, images, precision, progress), method, beam)

    folder = None if out is None else _make_folder(Path(out).expanduser())
    records = []
    for done, (file, content) in enumerate(images):  # one at a time, as patch vectors are large
        progress("Mapping the evidence", done, len(images))
        patches = None
        if callable(content):
            try:
                data = content()
                picture = decode_image(data, opened.preprocessing)
                content, patches = embed_with_patches(opened, data, picture, progress, precision)
            except ImageError as error:
                content = str(error)
        (record,) = _explain(opened, [_Input(file, content)], method, beam)
        if "error" not in record:
            heatmaps = _add_heatmaps(opened, record, patches)
            if folder and heatmaps:
                _save_overlays(folder, record, picture, heatmaps)
        records.append(record)
    return records


def explain_embeddings(
    workspace: Workspace, x: np.ndarray, method: str = DEFAULT_METHOD, beam: int | None = None
) -> list[Explanation]:
    """One explanation for each row of (n, d)."""
    x = check_shape(x, workspace.pursuit.width)
    if not len(x):
        return []
    # The comparison holds the weights of the methods that train, so that these are the answers that Evaluate scored.
    codes = workspace.method_comparison.codes(x, method, beam=beam)
    return list(explain(workspace.pursuit, x, codes, SOLVERS[method].whitens))


def to_record(file: str, explanation: Explanation) -> ExplanationRecord:
    return {
        "file": file,
        "label": explanation.label,
        "leaf": explanation.leaf,
        "confidence": explanation.confidence,
        "sure_steps": explanation.sure_steps,
        "unfamiliar": explanation.unfamiliar,
        "path": [asdict(step) for step in explanation.steps],
        "alternatives": [asdict(alternative) for alternative in explanation.alternatives],
    }


def _inputs_at(workspace: Workspace, path: Path) -> list[_Input]:
    shown = legible(str(path))
    if path.is_dir():
        listing = list_folder(path)
        names = filter(has_image_suffix, listing.names)
        inputs = [_Input(f"{shown}/{name}", partial(listing.read, name)) for name in names]
        return inputs or [_Input(shown, "the folder holds no images")]
    if not is_embeddings_file(path):
        return [_Input(shown, partial(read_image_file, path))]
    try:
        stored = open_matching(workspace, path)
    except HcepError as error:
        return [_Input(shown, str(error))]
    reasons = stored.unusable_rows()
    return [_Input(file, reasons.get(row, stored.embeddings[row])) for row, file in enumerate(stored.files)]


def _embedded(workspace: Workspace, images: list[_Input], precision: str | None, progress: Progress) -> list[_Input]:
    """The inputs, with each file's embedding in place of the function that reads it."""
    sources = [content for _, content in images if callable(content)]
    embeddings = iter(embed_files(workspace, sources, precision, progress))
    return [_Input(file, next(embeddings) if callable(content) else content) for file, content in images]


def _explain(
    workspace: Workspace, images: list[_Input], method: str, beam: int | None
) -> list[ExplanationRecord | Failure]:
    vectors = [content for _, content in images if isinstance(content, np.ndarray)]
    explanations = iter(explain_embeddings(workspace, np.stack(vectors), method, beam) if vectors else [])
    return [
        Failure(file=file, error=content) if isinstance(content, str) else to_record(file, next(explanations))
        for file, content in images
    ]


def _add_heatmaps(workspace: Workspace, record: ExplanationRecord, patches: Patches | None) -> list[np.ndarray]:
    """Give each step a ``heatmap``, which is None without patch vectors, and return the maps."""
    steps = record["path"]
    if patches is None:
        record["path"] = [{**step, "heatmap": None} for step in steps]
        return []
    heatmaps = Heatmaps(workspace, patches).of_nodes([workspace.tree.index[step["id"]] for step in steps])
    as_lists = [heatmap.astype(float).round(4).tolist() for heatmap in heatmaps]
    record["path"] = [{**step, "heatmap": heatmap} for step, heatmap in zip(steps, as_lists, strict=True)]
    return heatmaps


def _make_folder(folder: Path) -> Path:
    if folder.exists() and not folder.is_dir():
        raise HcepError(f"'{folder}' is a file. Give a folder for the overlays.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _save_overlays(folder: Path, record: ExplanationRecord, picture: Image.Image, heatmaps: list[np.ndarray]) -> None:
    """One file a step, named as ``cat-03-tabby.jpg``. No file is replaced: a name that is taken gets a number."""
    picture.thumbnail((_OVERLAY_PIXELS, _OVERLAY_PIXELS))
    names = [f"{number:02}-{_safe_name(step['name'])}.jpg" for number, step in enumerate(record["path"], 1)]
    stem = _safe_name(Path(record["file"]).stem)
    prefixes = chain([stem], (f"{stem}({number})" for number in count(2)))
    prefix = next(free for free in prefixes if not any((folder / f"{free}-{name}").exists() for name in names))
    for name, heatmap in zip(names, heatmaps, strict=True):
        overlay(picture, heatmap).save(folder / f"{prefix}-{name}", quality=90)


def _safe_name(name: str) -> str:
    return re.sub(r"\W+", "_", name)[:_LONGEST_NAME]


@cache
def example_photos() -> dict[str, bytes]:
    """The bundled photos, by their files' names."""
    return {name: (EXAMPLES / name).read_bytes() for name in example_names()}


class SearchStep(NamedTuple):
    """One step of a beam search: the nodes kept, best first, those pruned, and the best one's residual."""

    kept: list[int]
    pruned: list[int]
    residual: float


class Answer:
    """One image's explanation in node numbers, with what the Explain page asks about it."""

    def __init__(
        self, workspace: Workspace, embedding: np.ndarray, method: str = DEFAULT_METHOD, beam: int | None = None
    ) -> None:
        self.workspace = workspace
        self.tree = workspace.tree
        self.embedding = embedding
        self.method = method
        (self.explanation,) = explain_embeddings(workspace, embedding[None], method, beam)
        self.atoms = [self.tree.index[step.id] for step in self.explanation.steps]
        """The node of each step. Under flat orthogonal matching pursuit (OMP) they lie scattered over the tree."""
        self.path = self.tree.path(self.tree.index.get(self.explanation.leaf, -1))
        """From the top down to the answer. Empty if the method gives none."""
        self.atoms_form_path = SOLVERS[method].gives_path and bool(self.atoms)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """(nodes,). Scaled as for the explanation, or rounding could show one probability as both 100% and >99%."""
        (at_leaves,) = self.workspace.pursuit.leaf_probabilities(unit_rows(self.embedding[None]))
        return self.tree.sum_up(at_leaves).clip(max=1)

    def siblings(self, node: int) -> list[int]:
        """The node and its siblings, likeliest first."""
        return sorted(self.tree.children(self.tree.parents[node]), key=lambda sibling: -self.probabilities[sibling])

    def decisive_steps(self) -> set[int]:
        """The three or four atoms that most need showing: the last, and those that had a close rival."""
        return steps_worth_showing(self.tree, self.atoms, self.probabilities)

    def closest_fork(self) -> Fork | None:
        """The step whose rival came closest, unless none had a real rival."""
        forks = forks_along(self.tree, self.path, self.probabilities)
        return forks[0] if forks and forks[0].is_real else None

    def fork_to(self, leaf: int) -> Fork:
        """The first step at which the path to another leaf differs from the answer's."""
        return fork_between(self.tree, self.path[-1], leaf, self.probabilities)

    def fork_to_default(self) -> Fork | None:
        """The first step that the default method takes otherwise, if there is one."""
        if self.method == DEFAULT_METHOD:
            return None
        (default,) = self.workspace.pursuit.solve(self.embedding[None]).answers.tolist()
        return None if self.path[-1] in self.tree.path(default) else self.fork_to(default)

    def beam_search(self, beam: int) -> list[SearchStep]:
        """Hierarchical OMP's search for this image.

        A child is pruned before it is fitted if it misses its parent's shortlist, and afterwards if it fits badly.
        """
        (x,) = unit_rows(self.embedding[None])
        steps = []
        kept = [-1]
        for hypotheses in self.workspace.pursuit.trace(x, beam):
            fitted = [hypothesis.node for hypothesis in hypotheses]
            unlisted = [child for parent in kept for child in self.tree.children(parent) if child not in fitted]
            kept = [hypothesis.node for hypothesis in hypotheses if hypothesis.kept]
            pruned = [node for node in [*fitted, *unlisted] if node not in kept]
            steps.append(SearchStep(kept, pruned, hypotheses[0].residual))
        return steps


def papers_answers(workspace: Workspace, embedding: np.ndarray, beam: int) -> list[Answer]:
    """By the default method, Hierarchical OMP and flat OMP, which the paper's Figure 1 compares."""
    return [Answer(workspace, embedding, method, beam) for method in (DEFAULT_METHOD, "hierarchical-omp", "omp")]
