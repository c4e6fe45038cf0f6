"""The experiments of the second paper, on Multi-Level Concept Splitting (MLCS). All five share their trained models."""

from dataclasses import replace
from functools import partial

import numpy as np

from hcep_core.papers.steps import Rows, Steps, dataset_of
from hcep_core.store.workspace import Workspace

_DATASETS = ("mnist-add", "shapes", "cub", "awa2", "pseudokitchens-2")
HICEM = "HiCEM + Concept Splitting"
DEEP_HICEM = "Deep-HiCEM + MLCS"
# Tables 1, 2 and 5 of the paper, with CLIP ViT-L/14: means over three seeds, in the order of _DATASETS.
_PUBLISHED: dict[str, dict[str, tuple[float | None, ...]]] = {
    "discovered_auc": {
        "LF-CBM": (None, 0.75, 0.77, 0.78, None),
        HICEM: (0.93, 0.93, 0.85, 0.88, 0.80),
        DEEP_HICEM: (0.94, 0.93, 0.84, 0.85, 0.79),
    },
    "task_accuracy": {
        "Black box": (0.94, 0.89, 0.80, 0.98, 0.63),
        "LF-CBM": (None, 0.59, 0.80, 0.94, None),
        "PCBM": (0.16, 0.54, 0.65, 0.95, 0.12),
        "PCBM-h": (0.53, 0.73, 0.73, 0.96, 0.48),
        "CBM": (0.23, 0.78, 0.65, 0.97, 0.60),
        "CEM": (0.92, 0.89, 0.76, 0.98, 0.59),
        HICEM: (0.92, 0.87, 0.74, 0.98, 0.57),
        DEEP_HICEM: (0.92, 0.87, 0.73, 0.97, 0.58),
    },
    "provided_auc": {
        "CBM": (0.99, 1.00, 0.89, 1.00, 0.90),
        "CEM": (0.99, 1.00, 0.95, 1.00, 0.91),
        HICEM: (0.99, 1.00, 0.93, 1.00, 0.91),
        DEEP_HICEM: (0.99, 1.00, 0.94, 1.00, 0.91),
    },
}
_RECIPES = {
    "paper": DEEP_HICEM,
    "guided": "Deep-HiCEM, guided recipe",
    "default": "Deep-HiCEM, default recipe",
}
_CAPPED = ("baselines", "paper")


def table(measure: str, steps: Steps) -> Rows:
    """Each model's mean and deviation over seeds, beside the paper's figure."""
    printed = {
        (dataset, model): value
        for model, values in _PUBLISHED[measure].items()
        for dataset, value in zip(_DATASETS, values, strict=True)
    }
    rows = []
    for workspace in steps.workspaces:
        results = _results(workspace, steps)
        for model in (*_PUBLISHED[measure], _RECIPES["guided"], _RECIPES["default"]):
            values = [row[measure] for row in results.get(model, []) if row[measure] is not None]
            ours = {"ours": float(np.mean(values)) if values else None, "deviation": _deviation(values)}
            why_none = "found no concept" if model in results else "not run: needs a text encoder"
            note = "" if values else why_none
            paper = printed.get((dataset_of(workspace), model))
            rows.append({"dataset": workspace.name, "model": model, **ours, "paper": paper, "note": note})
    done = set(map(dataset_of, steps.workspaces))
    return rows + [
        {"dataset": dataset, "model": model, "ours": None, "deviation": None, "paper": value, "note": "not run"}
        for (dataset, model), value in sorted(printed.items(), key=lambda item: item[0][0])
        if dataset not in done
    ]


def curves(scope: str, steps: Steps) -> Rows:
    """Accuracy's mean and deviation over seeds. A seed that found fewer concepts stays at its last point."""
    rows = []
    for workspace in steps.workspaces:
        for model, runs in _results(workspace, steps).items():
            lines = [np.array(run["curves"][scope]).T for run in runs if len(run.get("curves", {}).get(scope, [])) > 1]
            counts = sorted({int(count) for line in lines for count in line[0]})
            accuracies = np.array([np.interp(counts, *line) for line in lines]).T
            rows += [
                {
                    "dataset": workspace.name,
                    "method": model,
                    "corrected": count,
                    "accuracy": float(values.mean()),
                    "deviation": _deviation(values),
                }
                for count, values in zip(counts, accuracies, strict=True)
            ]
    return rows


def _deviation(values: list[float] | np.ndarray) -> float | None:
    return float(np.std(values)) if len(values) > 1 else None


def _results(workspace: Workspace, steps: Steps) -> dict[str, Rows]:
    """For each model, its row from each seed."""
    models: dict[str, Rows] = {}
    for seed in range(steps.seeds):
        for what in ("baselines", *_RECIPES):
            for row in trained(workspace, what, seed, steps):
                models.setdefault(row["model"], []).append(row)
    return models


def trained(workspace: Workspace, what: str, seed: int, steps: Steps) -> Rows:
    """The results of the ``baselines``, or of the Deep-HiCEM of a recipe."""
    cap = f"-{steps.autoencoder_epochs}-epochs" if steps.autoencoder_epochs and what in _CAPPED else ""
    name = f"{what}-{seed}{cap}"
    return steps.once(workspace, name, partial(_train, workspace, what, seed, steps))


def _train(workspace: Workspace, what: str, seed: int, steps: Steps) -> Rows:
    # These load PyTorch, which listing the experiments should not wait for.
    from hcep_core.concepts.discovery.options import DiscoveryOptions
    from hcep_core.concepts.discovery.pipeline import find_concepts, score_networks, train_networks
    from hcep_core.concepts.discovery.recipes.registry import recipe_named
    from hcep_core.concepts.interventions import accuracy_curves
    from hcep_core.papers.baselines import baselines_of
    from hcep_core.runtime.training import Run
    from hcep_core.tasks.discover.data import concept_data, sample_rows
    from hcep_core.tasks.discover.patches import regions_for

    run = Run(seed, steps.device, steps.progress, steps.autoencoder_epochs)
    if what == "baselines":
        return [dict(row) for row in baselines_of(workspace, run)]
    rows = sample_rows(workspace)
    data = concept_data(workspace, rows, workspace.tree)
    options = DiscoveryOptions(what, absent=recipe_named(what).reads_finer_labels and data.needs_absent)
    regions, _ = regions_for(workspace, rows, data, options, run)
    data = replace(data, regions=regions)
    result = find_concepts(data, options, run)
    networks = train_networks(result.found, data, options, run, result.cem)
    network = networks["deep-hicem"]
    curves = {"curves": accuracy_curves(network, data), "orders": accuracy_curves(network, data, by_order=True)}
    return [{"model": _RECIPES[what], **score_networks(networks, data), **curves}]
