"""The experiments by name, and running one into CSV, JSON and HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from hcep_core.papers import concepts_paper, pursuit_paper
from hcep_core.papers.report import Report, save_report
from hcep_core.papers.steps import Rows, Steps
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.manifest import list_workspaces
from hcep_core.store.workspace import read_workspace


@dataclass(frozen=True)
class Experiment:
    title: str
    run: Callable[[Steps], Rows]
    paper: str
    """What the paper reports. Where it has only a plot, no numbers are read off it."""
    across: str | None = None
    """The column along which its charts run, if it has any."""
    needs_workspaces: bool = True


class SavedReport(Report):
    files: list[str]


_IN_COLUMN = "its figures, with CLIP ViT-L/14, are in the column 'paper'."
EXPERIMENTS = {
    "synthetic": Experiment(
        "Path recovery on an ideal tree (first paper, Figure 4)",
        pursuit_paper.synthetic,
        "a plot only, in which Hierarchical OMP is above OMP in precision and recall; 2,187 leaves, 10,935 samples.",
        "sparsity",
        needs_workspaces=False,
    ),
    "sparsity": Experiment(
        "Accuracy, precision and recall against sparsity (first paper, Figures 7 and 8)",
        pursuit_paper.sparsity,
        "a plot only, in which Hierarchical OMP leads in precision and recall at comparable accuracy.",
        "sparsity",
    ),
    "few-shot": Experiment("Images a class (first paper, Table 1)", pursuit_paper.few_shot, _IN_COLUMN, "shots"),
    "beam-width": Experiment(
        "Beam width (first paper, Figure 10)",
        pursuit_paper.beam_width,
        "a plot only, of beams 1 to 8 on Imagenette.",
        "beam",
    ),
    "geometry": Experiment(
        "Orthogonality, cones and simplices (first paper, Figures 5, 6 and 11)",
        pursuit_paper.geometry,
        "plots only, with a mean cosine near zero and most cones tight, and no shuffled control.",
    ),
    "table-1": Experiment(
        "Discovered AUC (second paper, Table 1)", partial(concepts_paper.table, "discovered_auc"), _IN_COLUMN
    ),
    "table-2": Experiment(
        "Task accuracy (second paper, Table 2)", partial(concepts_paper.table, "task_accuracy"), _IN_COLUMN
    ),
    "table-5": Experiment(
        "Provided AUC (second paper, Table 5)", partial(concepts_paper.table, "provided_auc"), _IN_COLUMN
    ),
    "figure-2": Experiment(
        "Correcting discovered concepts (second paper, Figure 2)",
        partial(concepts_paper.curves, "discovered"),
        "a plot only, in which correcting discovered concepts helps, with a few exceptions.",
        "corrected",
    ),
    "figure-3": Experiment(
        "Correcting provided concepts (second paper, Figure 3)",
        partial(concepts_paper.curves, "provided"),
        "a plot only, in which correcting provided concepts helps Deep-HiCEMs as much as HiCEMs.",
        "corrected",
    ),
}


def run_experiment(
    name: str,
    workspaces: Sequence[str],
    out: Path,
    seeds: int = 3,
    device: str | None = None,
    progress: Progress = silent,
    autoencoder_epochs: int | None = None,
) -> SavedReport:
    """Without ``workspaces``, all that have images are used."""
    if name not in EXPERIMENTS:
        raise HcepError(f"Unknown experiment '{name}'. Use one of {', '.join(EXPERIMENTS)}.")
    experiment = EXPERIMENTS[name]
    opened = []
    if experiment.needs_workspaces:
        names = workspaces or [summary["name"] for summary in list_workspaces() if summary["n_images"]]
        opened = [read_workspace(workspace, device) for workspace in names]
    steps = Steps(opened, out, seeds, resolve_device(device), progress, autoencoder_epochs)
    rows = experiment.run(steps)
    report = Report(experiment=name, title=experiment.title, paper=experiment.paper, setting=_setting(steps), rows=rows)
    files = save_report(report, experiment.across, out)
    return {**report, "files": files}


def _setting(steps: Steps) -> list[str]:
    lines = [
        f"{workspace.name}: {workspace.manifest['n_images']:,} images, embedded by {workspace.backbone}"
        for workspace in steps.workspaces
    ]
    if steps.workspaces:
        lines.append(f"Seeds, where a step is random: {steps.seeds}")
    else:
        lines.append("The construction of Appendix D.1, beam 8")
    if steps.autoencoder_epochs:
        lines.append(f"The paper's autoencoders were stopped at {steps.autoencoder_epochs} epochs")
    return lines
