"""Explaining new images in a workspace."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from hcep_core.backbones.images import read_image_file
from hcep_core.datasets.listings import has_image_suffix, legible, list_folder
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.arrays import check_shape
from hcep_core.pursuit.explanation import Explanation, explain
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.inputs import embed_files, open_matching


def explain_embeddings(
    workspace: Workspace, x: np.ndarray, method: str = "exact", beam: int | None = None
) -> list[Explanation]:
    x = check_shape(x, workspace.pursuit.width)
    contest = workspace.contest
    return (
        list(explain(workspace.pursuit, x, contest.codes(x, method, beam=beam), SOLVERS[method].whitens))
        if len(x)
        else []
    )


def to_record(file: str, explanation: Explanation) -> dict[str, Any]:
    fields = asdict(explanation)
    lists = {"path": list(fields.pop("steps")), "alternatives": list(fields.pop("alternatives"))}
    return {"file": file, **fields, **lists}


def explain_files(
    workspace: str,
    inputs: Sequence[str | Path],
    *,
    method: str = "exact",
    beam: int | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> list[dict[str, Any]]:
    """Explain images, folders of them and embeddings files, as ``hcep explain`` does. A bad file gets an ``error``."""
    opened, method = read_workspace(workspace, device), check_method(method)
    entries: list[tuple[str, Any]] = []  # each holds an embedding, a reason, or a function that reads an image
    for path in (Path(given).expanduser() for given in ([inputs] if isinstance(inputs, str | Path) else inputs)):
        shown = legible(str(path))
        if path.is_dir():
            listing = list_folder(path)
            found = [
                (f"{shown}/{name}", partial(listing.read, name)) for name in listing.names if has_image_suffix(name)
            ]
            entries += found or [(shown, "the folder holds no images")]
        elif path.suffix.lower() == ".npz" and path.is_file():
            try:
                stored = open_matching(opened, path)
                reasons = stored.unusable_rows()
                entries += [(file, reasons.get(n, stored.embeddings[n])) for n, file in enumerate(stored.files)]
            except HcepError as error:
                entries.append((shown, str(error)))
        else:
            entries.append((shown, partial(read_image_file, path)))
    embedded = embed_files(opened, [value for _, value in entries if callable(value)], progress)
    entries = [(file, next(embedded) if callable(value) else value) for file, value in entries]
    vectors = [value for _, value in entries if not isinstance(value, str)]
    explanations = iter(explain_embeddings(opened, np.stack(vectors), method, beam) if vectors else [])
    return [{"file": f, "error": v} if isinstance(v, str) else to_record(f, next(explanations)) for f, v in entries]
