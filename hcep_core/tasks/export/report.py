"""Exporting a report on a workspace: one HTML page, which needs no server, script or network."""

import base64
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from hcep_core.concepts.data import node_paths
from hcep_core.datasets.dataset import TEST
from hcep_core.files.writing import check_not_another, check_writable, is_as_written, write_file
from hcep_core.pursuit.metrics import score_without_note
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.audit import read_audit, read_repair, read_verdicts
from hcep_core.store.labels import LabelledBy
from hcep_core.store.results import scored_images
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.held_out import AGREEMENT_NOTE, held_out_set, pursuit_measure
from hcep_core.tasks.hierarchy.describe import node_exemplars
from hcep_core.tasks.labels.history import steps_of
from hcep_core.tasks.labels.lookup import by_label
from hcep_core.tasks.review.review import Reviewer
from hcep_core.version import __version__

_TEMPLATE = Path(__file__).with_name("report.html")
_MOST_SHOWN = 24
_MOST_CLASSES = 200


def export_report(
    workspace: str, file: str | Path, *, replace: bool = False, device: str | None = None, progress: Progress = silent
) -> None:
    """Write the classes, scores, review and edits as one HTML file, as ``hcep report`` does."""
    opened = read_workspace(workspace, device)
    check_writable(Path(file))
    if not replace:
        check_not_another(Path(file), is_as_written, "a report as this command left it")
    write_file(Path(file), report_html(opened, progress))


def report_html(workspace: Workspace, progress: Progress = silent) -> bytes:
    """Scores by class are those of the user's own model if its predictions are known, and else the classifier's."""
    images = workspace.require_images()
    now = workspace.labelling
    reviewer = Reviewer(workspace, progress)
    review = reviewer.report()
    progress("Writing the report", 0, 0)
    paths = node_paths(workspace.tree)

    def picture(row: int) -> str:
        data = images.thumbnail(row)
        return "data:image/webp;base64," + base64.b64encode(data).decode() if data else ""

    truth, right, leaked = _test_results(workspace)
    measure = pursuit_measure(workspace)
    own = reviewer.errors if review["answers"] == "prediction" and review["n_answered"] else None
    by_class = (workspace.leaves[own.rows], ~own.wrong) if own else (truth, right)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"percent": "{:.0%}".format, "number": "{:,}".format}
    html = environment.from_string(_TEMPLATE.read_text(encoding="utf-8")).render(
        workspace=workspace,
        version=__version__,
        most=_MOST_SHOWN,
        picture=picture,
        file=images.file,
        titles=by_label(workspace.tree, paths),
        n_by={by.name.lower(): int(np.count_nonzero((now.by == by) & ~now.dropped)) for by in LabelledBy},
        n_dropped=int(now.dropped.sum()),
        measure=measure,
        own_test=~own.wrong[images.split[own.rows] == TEST] if own else (),
        is_own_model=own is not None,
        leaks=score_without_note(right, leaked, f"classifier's {measure}"),
        agreement_note=AGREEMENT_NOTE,
        score=float(right.mean()) if len(right) else None,
        n_test=len(right),
        classes=_classes(workspace, paths, *by_class) if images.is_labelled else [],
        concepts=_concepts(workspace),
        review=review,
        audit=read_audit(workspace),
        verdicts=read_verdicts(workspace),
        repair=read_repair(workspace),
        leaks_into_test=reviewer.leaks,
        steps=[step for step in steps_of(workspace) if not step["undone"]],
    )
    return html.encode(errors="replace")


def _test_results(workspace: Workspace) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each test image's leaf, whether the default method finds it, and whether it is leaked."""
    if len(workspace.tree.leaves) < 2 or not len(scored_images(workspace)[1]):
        return np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool)
    test = held_out_set(workspace)
    return test.truth, workspace.pursuit.solve(test.x).answers == test.truth, test.leaked


def _classes(workspace: Workspace, paths: list[str], truth: np.ndarray, right: np.ndarray) -> list[dict[str, object]]:
    """The largest classes, with their scores on images whose true leaves are ``truth``."""
    sizes = np.bincount(workspace.leaves + 1, minlength=len(paths) + 1)[1:]
    largest = workspace.tree.leaves[np.argsort(-sizes[workspace.tree.leaves], kind="stable")[:_MOST_CLASSES]]
    return [
        {
            "path": paths[leaf],
            "n_images": int(sizes[leaf]),
            "n_test": int(np.count_nonzero(truth == leaf)),
            "n_right": int(np.count_nonzero(right[truth == leaf])),
            "rows": node_exemplars(workspace, leaf, 3),
        }
        for leaf in sorted(largest.tolist(), key=paths.__getitem__)
    ]


def _concepts(workspace: Workspace) -> list[dict[str, object]]:
    """The discovered ones, if their model is up to date."""
    if workspace.status("concepts") != "ready":
        return []
    from hcep_core.tasks.discover.model import Cut  # imported late, as it loads PyTorch

    cut = Cut(workspace)
    edited = cut.edits.tree_of(cut.tree)
    concepts = [concept for concept in edited.subtree(-1) if edited.discovered[concept]]
    return [
        {"path": edited.titles[concept], "rows": cut.exemplars.typical(cut.tree.index[edited.ids[concept]], 3)}
        for concept in concepts[:_MOST_CLASSES]
    ]
