"""Writing every image's score for every concept, and its maps, to an .npz."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np
from scipy.special import expit

from hcep_core.concepts.data import ConceptLabels
from hcep_core.files.writing import check_not_another, check_writable, is_as_written, writing_file
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.files import write_rows
from hcep_core.store.images import blocks_of
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.heatmaps import heatmaps_by_id
from hcep_core.tasks.discover.labels import teaching_of
from hcep_core.tasks.discover.model import Cut
from hcep_core.tasks.discover.parts import with_all_parts
from hcep_core.tasks.discover.patches import complete_codes
from hcep_core.tasks.discover.taught import Teaching
from hcep_core.tasks.heatmaps import patches_of_row

_MOST_MAP_BYTES = 20 * 10**9
_STEEPNESS = 3


class ScoresFile(TypedDict):
    file: str


def export_scores(
    workspace: str,
    file: str | Path,
    *,
    maps: bool = False,
    concepts: Sequence[str] = (),
    replace: bool = False,
    device: str | None = None,
    progress: Progress = silent,
) -> ScoresFile:
    """Write ``files`` (n,), ``paths`` (concepts,) and ``scores`` (n, concepts) to an .npz, as ``hcep scores`` does.

    With ``maps`` it also holds those, (n, concepts, rows, columns). ``concepts`` picks some by path or name.
    """
    path = Path(file)
    if path.suffix.lower() != ".npz":
        raise HcepError(f"'{file}' does not end in .npz. Give a name that does.")
    check_writable(path)
    if not replace:
        check_not_another(path, is_as_written, "a file of scores as this command left it")
    opened = read_workspace(workspace, device)
    teaching = teaching_of(opened, None, progress)
    found = teaching.labels()
    tree = found.tree
    texts = [concepts] if isinstance(concepts, str) else concepts
    chosen = [tree.find(text) for text in texts] or tree.subtree(-1)
    cut = Cut(opened) if can_open_concepts(opened) or (maps and not tree.is_taught[chosen].all()) else None

    with writing_file(path) as output, zipfile.ZipFile(output, "w") as archive:
        scores = _graded(cut, found, progress) if cut else found.labels.astype(np.float32)
        for concept, margins in teaching.margins.items():
            scores[:, tree.index[concept.id]] = expit(_STEEPNESS * margins)
        arrays = {
            "files": opened.images.files(),
            "paths": [tree.titles[n] for n in chosen],
            "scores": scores[:, chosen],
        }
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
        if maps:
            with archive.open("maps.npy", "w", force_zip64=True) as member:
                write_rows(member, _maps(cut, teaching, [tree.ids[n] for n in chosen], progress), len(scores))
    return {"file": str(file)}


def _graded(cut: Cut, found: ConceptLabels, progress: Progress) -> np.ndarray:
    """(n, concepts). A part has its own score. Any other concept's lies above 0.5 just where it is present."""
    images = cut.workspace.images
    tree = found.tree
    numbers = [cut.tree.index.get(id, 0) for id in tree.ids]  # a taught concept is not in the cut, and is scored apart
    blocks = blocks_of(images.embeddings, np.arange(len(images)))
    strengths = np.concatenate([cut.exemplars.standard_strengths(unit_rows(block))[:, numbers] for block, _ in blocks])
    scores = ((found.labels + expit(strengths.clip(-10, 10))) / 2).astype(np.float32)
    if parts := with_all_parts(cut.workspace, cut.model.findings, progress).parts:
        scores[:, tree.is_part] = 0
        for id, column in zip(parts.tree.ids, parts.scores.T, strict=True):
            if (concept := tree.index.get(cut.edits.target_of(id))) is not None:
                scores[:, concept] = np.fmax(scores[:, concept], column)
    return scores


def _maps(cut: Cut | None, teaching: Teaching, ids: list[str], progress: Progress) -> Iterator[np.ndarray]:
    """Each image's (concepts, rows, columns), all zero for one without a picture."""
    codes = complete_codes(teaching.workspace, progress)
    workspace = read_workspace(teaching.workspace.name, teaching.workspace.device)  # the one that has those codes
    blank = np.zeros((len(ids), *codes.codes.shape[1:3]), np.float16)
    count = len(workspace.images)
    if (size := count * blank.nbytes) > _MOST_MAP_BYTES:
        raise HcepError(f"Those maps would take {size / 1e9:,.0f} GB. Choose some concepts, with --concept.")
    for row in range(count):
        progress("Drawing the maps", row, count)
        if patches := patches_of_row(workspace, codes, row):
            maps = heatmaps_by_id(workspace, cut, teaching, patches)
            yield np.array([maps[id] for id in ids], np.float16)
        else:
            yield blank
