"""Handing the corrected labels back, in the format that they came in."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from hcep_core.datasets.dataset import label_texts
from hcep_core.datasets.hub import hub_name
from hcep_core.datasets.readers.registry import read_source
from hcep_core.datasets.reading import Request
from hcep_core.datasets.writers.changes import NewLabel
from hcep_core.datasets.writers.copying import write_source
from hcep_core.files.writing import writing_folder, zipped
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.access import check_readable, confinement
from hcep_core.store.transactions import scratch_folder
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.build.sources import choices_for, find_source


class SourceReport(TypedDict):
    n_relabelled: int
    n_dropped: int
    warnings: list[str]


def export_as_source(
    workspace: str,
    folder: str | Path,
    *,
    source: str | Path | None = None,
    progress: Progress = silent,
) -> SourceReport:
    """Write a copy of the source with the labels as they stand, as ``hcep labels --as-source`` does.

    The folder must be new or empty. ``source`` is where the source is now, if it has moved.
    """
    with writing_folder(folder) as unfinished:
        return _write(read_workspace(workspace), unfinished, source, progress)


def is_from_files(workspace: Workspace) -> bool:
    origin = workspace.manifest.get("source", "")
    return bool(hub_name(origin)) or Path(origin).is_absolute()


def zip_as_source(workspace: Workspace, progress: Progress = silent) -> tuple[bytes, SourceReport]:
    """The same as a zip."""
    with scratch_folder() as folder:
        report = _write(workspace, folder, None, progress)
        return zipped(folder), report


def _write(workspace: Workspace, out: Path, moved_to: str | Path | None, progress: Progress) -> SourceReport:
    images, now = workspace.source_images, workspace.labelling
    origin = workspace.manifest.get("source", "")
    source = find_source(moved_to or origin)
    path = source.local_path(progress) if origin and not source.is_public else None
    if path is None or not path.exists():
        raise HcepError(
            f"The source of '{workspace.name}' is not a file or folder on this machine. If it has moved, give its "
            "place with --from. Otherwise use --out for a table."
        )
    check_readable(str(path))
    progress("Reading the source", 0, 0)
    request = Request(confinement(), choices_for(workspace.name, origin))
    dataset = read_source(path, request.allowed, request.choices)
    numbers = dict(zip(dataset.files, dataset.numbers.tolist(), strict=True))
    in_source = dict(zip(dataset.files, label_texts(dataset), strict=True))
    examples = {label: numbers[file] for file, label in in_source.items()}

    rows = np.arange(len(images))
    edits: dict[int, NewLabel | None] = {}
    differing, n_added, n_blanked = [], 0, 0
    built = label_texts(images.as_dataset(rows))
    for row, file, was, label in zip(rows.tolist(), images.files(), built, now.texts, strict=True):
        if images.batches[row]:
            n_added += 1
        elif in_source.get(file, was) != was or (file not in numbers and (now.dropped[row] or label != was)):
            differing.append(file)
        elif now.dropped[row]:
            edits[numbers[file]] = None
        elif label != was and label:
            tree = workspace.labelling.tree
            names = [
                name
                for node in tree.path(tree.leaves_of([label])[0])
                for name in (*tree.nodes[node].via, tree.names[node])
            ]
            edits[numbers[file]] = NewLabel(tuple(names), examples.get(label))
        else:
            n_blanked += label != was
    if differing:
        raise HcepError(
            f"The source has changed since '{workspace.name}' was built, at {name_some(differing, 3)}. Build it "
            "again, which keeps your edits."
        )

    progress("Writing the labels", 0, 0)
    warnings = write_source(path.resolve() if path.is_dir() else path, dataset, edits, request, out)
    if n_added:
        warnings.append(f"Images that were added later are not in the source, and are left out: {n_added:,}.")
    if n_blanked:
        warnings.append(f"Images whose label was taken away keep the source's: {n_blanked:,}.")
    n_dropped = sum(new is None for new in edits.values())
    return SourceReport(n_relabelled=len(edits) - n_dropped, n_dropped=n_dropped, warnings=warnings)
