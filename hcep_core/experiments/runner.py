"""The experiments by name, and running one into CSV, JSON and HTML."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from hcep_core.devices import resolve_device
from hcep_core.errors import HcepError
from hcep_core.experiments import concepts_paper, pursuit_paper
from hcep_core.experiments.report import to_html
from hcep_core.experiments.steps import Rows, Steps
from hcep_core.progress import Progress, silent
from hcep_core.store.manifest import list_workspaces
from hcep_core.store.workspace import read_workspace
from hcep_core.tables import to_csv


@dataclass(frozen=True)
class Experiment:
    title: str
    run: Callable[[Steps], Rows]
    paper: str
    """What the paper reports. Where it has only a plot, no numbers are read off it."""
    across: str | None = None


_IN_COLUMN = "its figures, with CLIP ViT-L/14, are in the column 'paper'."
EXPERIMENTS = {
    "synthetic": Experiment(
        "Path recovery on an ideal tree (first paper, Figure 4)",
        pursuit_paper.synthetic,
        "a plot only, in which Hierarchical OMP is above OMP in precision and recall; 2,187 leaves, 10,935 samples.",
        "sparsity",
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
) -> dict[str, Any]:
    """Without ``workspaces``, all that have images are used."""
    if name not in EXPERIMENTS:
        raise HcepError(f"Unknown experiment '{name}'. Use one of {', '.join(EXPERIMENTS)}.")
    experiment, names = EXPERIMENTS[name], workspaces or [row["name"] for row in list_workspaces() if row["n_images"]]
    opened = [] if name == "synthetic" else [read_workspace(workspace, device) for workspace in names]
    rows = experiment.run(Steps(opened, out, seeds, resolve_device(device), progress, autoencoder_epochs))
    setting = [f"{w.name}: {w.manifest['n_images']:,} images, embedded by {w.backbone}" for w in opened]
    setting.append(f"Seeds, where a step is random: {seeds}" if opened else "The construction of Appendix D.1, beam 8")
    if autoencoder_epochs:
        setting.append(f"The paper's autoencoders were stopped at {autoencoder_epochs} epochs")
    report = {
        "experiment": name,
        "title": experiment.title,
        "paper": experiment.paper,
        "setting": setting,
        "rows": rows,
    }
    texts = {"csv": to_csv(rows), "json": json.dumps(report, indent=1), "html": to_html(report, experiment.across)}
    out.mkdir(parents=True, exist_ok=True)
    for suffix, text in texts.items():
        (out / f"{name}.{suffix}").write_text(text, encoding="utf-8", newline="")
    return report | {"files": [str(out / f"{name}.{suffix}") for suffix in texts]}
