"""Explaining new images in a workspace."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypedDict, cast

import numpy as np

from hcep_core.backbones.images import ImageError, decode_image, read_image_file
from hcep_core.datasets.listings import has_image_suffix, legible, list_folder
from hcep_core.figures.overlays import OverlayFolder
from hcep_core.linalg.vectors import check_shape
from hcep_core.pursuit.explanation import Explanation, explain
from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS, check_method
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.precision import asked_precision
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.embed.images import Source, embed_files, is_embeddings_file, open_matching
from hcep_core.tasks.heatmaps import Heatmaps, patches_of_file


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


@dataclass
class _Input:
    """One image on its way to an embedding: still to ``read``, ``found``, or with the reason why it has none."""

    file: str
    found: np.ndarray | str = ""
    read: Source | None = None


def explain_embeddings(
    workspace: Workspace, x: np.ndarray, method: str = DEFAULT_METHOD, beam: int | None = None
) -> list[Explanation]:
    x = check_shape(x, workspace.pursuit.width)
    if not len(x):
        return []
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
        inputs = [_Input(f"{shown}/{name}", read=partial(listing.read, name)) for name in names]
        return inputs or [_Input(shown, "the folder holds no images")]
    if not is_embeddings_file(path):
        return [_Input(shown, read=partial(read_image_file, path))]
    try:
        stored = open_matching(workspace, path)
    except HcepError as error:
        return [_Input(shown, str(error))]
    reasons = stored.unusable_rows()
    return [_Input(file, reasons.get(row, stored.embeddings[row])) for row, file in enumerate(stored.files)]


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
    if where or out is not None:
        folder = None if out is None else OverlayFolder(Path(out).expanduser())
        return list(_explain_with_maps(opened, images, method, beam, precision, folder, progress))
    return _explain_together(opened, images, method, beam, precision, progress)


def _explain_with_maps(
    workspace: Workspace,
    images: list[_Input],
    method: str,
    beam: int | None,
    precision: str | None,
    folder: OverlayFolder | None,
    progress: Progress,
) -> Iterator[ExplanationRecord | Failure]:
    """One at a time, as an image's patch vectors are hundreds of times the size of its embedding."""
    for done, image in enumerate(images):
        progress("Mapping the evidence", done, len(images))
        try:
            data = image.read() if image.read else b""
            patches = patches_of_file(workspace, data, progress, precision=precision) if image.read else None
        except ImageError as error:
            yield Failure(file=image.file, error=str(error))
            continue
        if patches is None:
            yield from map(_without_maps, _explain_together(workspace, [image], method, beam, precision, silent))
            continue
        (explanation,) = explain_embeddings(workspace, patches.embedding[None], method, beam)
        steps = explanation.steps
        maps = Heatmaps(workspace, patches).of_nodes([workspace.tree.index[step.id] for step in steps])
        if folder:
            folder.save(image.file, decode_image(data, workspace.preprocessing), [step.name for step in steps], maps)
        record = to_record(image.file, explanation)
        record["path"] = [asdict(step) | {"heatmap": _as_rows(heat)} for step, heat in zip(steps, maps, strict=True)]
        yield record


def _without_maps(record: ExplanationRecord | Failure) -> ExplanationRecord | Failure:
    if "path" in record:
        explained = cast(ExplanationRecord, record)
        explained["path"] = [{**step, "heatmap": None} for step in explained["path"]]
    return record


def _as_rows(heat: np.ndarray) -> list[list[float]]:
    return heat.astype(float).round(4).tolist()


def _explain_together(
    opened: Workspace, images: list[_Input], method: str, beam: int | None, precision: str | None, progress: Progress
) -> list[ExplanationRecord | Failure]:
    unread = [image for image in images if image.read]
    embedded = embed_files(opened, [image.read for image in images if image.read], precision, progress)
    for image, found in zip(unread, embedded, strict=True):
        image.found = found

    vectors = [image.found for image in images if not isinstance(image.found, str)]
    explanations = iter(explain_embeddings(opened, np.stack(vectors), method, beam) if vectors else [])
    records: list[ExplanationRecord | Failure] = []
    for image in images:
        if isinstance(image.found, str):
            records.append(Failure(file=image.file, error=image.found))
        else:
            records.append(to_record(image.file, next(explanations)))
    return records
