"""Writing every image's score for every concept, and its maps, to an .npz."""

import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.concepts.tree import ConceptTree
from hcep_core.files.writing import check_not_another, check_writable, is_as_written, writing_file
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.files import write_rows
from hcep_core.store.images import blocks_of
from hcep_core.store.results import can_open_concepts
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.heatmaps import concept_heatmaps
from hcep_core.tasks.discover.labels import concepts_of_images
from hcep_core.tasks.discover.model import Cut
from hcep_core.tasks.discover.parts import with_all_parts
from hcep_core.tasks.discover.patches import complete_codes
from hcep_core.tasks.heatmaps import patches_of_row

_MOST_MAP_BYTES = 20 * 10**9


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
    tree, present = concepts_of_images(opened, None, progress)
    texts = [concepts] if isinstance(concepts, str) else concepts
    chosen = [tree.find(text) for text in texts] or tree.subtree(-1)
    cut = Cut(opened) if maps or can_open_concepts(opened) else None

    with writing_file(path) as output, zipfile.ZipFile(output, "w") as archive:
        scores = _graded(cut, tree, present, progress) if cut else present
        arrays = {"files": opened.images.files(), "paths": [tree.titles[n] for n in chosen]}
        for name, values in (arrays | {"scores": scores[:, chosen].astype(np.float32)}).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, values)
        if cut and maps:
            numbers = [cut.tree.index[tree.ids[concept]] for concept in chosen]
            with archive.open("maps.npy", "w", force_zip64=True) as member:
                write_rows(member, _maps(opened, cut, numbers, progress), len(scores))
    return {"file": str(file)}


def _graded(cut: Cut, tree: ConceptTree, present: np.ndarray, progress: Progress) -> np.ndarray:
    """(n, concepts). A part has its own score. Any other concept's lies above 0.5 just where it is present."""
    from scipy.special import expit

    images = cut.workspace.images
    numbers = [cut.tree.index[id] for id in tree.ids]
    blocks = blocks_of(images.embeddings, np.arange(len(images)))
    strengths = np.concatenate([cut.exemplars.standard_strengths(unit_rows(block))[:, numbers] for block, _ in blocks])
    scores = (present + expit(strengths.clip(-10, 10))) / 2
    if parts := with_all_parts(cut.workspace, cut.model.findings, progress).parts:
        scores[:, tree.is_part] = 0
        for id, column in zip(parts.tree.ids, parts.scores.T, strict=True):
            if (concept := tree.index.get(cut.edits.target_of(id))) is not None:
                scores[:, concept] = np.fmax(scores[:, concept], column)
    return scores


def _maps(workspace: Workspace, cut: Cut, concepts: list[int], progress: Progress) -> Iterator[np.ndarray]:
    """Each image's (concepts, rows, columns), all zero for one without a picture."""
    codes = complete_codes(workspace, progress)
    workspace = read_workspace(workspace.name, workspace.device)  # the one that has those codes
    blank = np.zeros((len(concepts), *codes.codes.shape[1:3]), np.float16)
    count = len(workspace.images)
    if (size := count * blank.nbytes) > _MOST_MAP_BYTES:
        raise HcepError(f"Those maps would take {size / 1e9:,.0f} GB. Choose some concepts, with --concept.")
    for row in range(count):
        progress("Drawing the maps", row, count)
        patches = patches_of_row(workspace, codes, row)
        yield concept_heatmaps(workspace, cut.exemplars, patches)[concepts].astype(np.float16) if patches else blank
