"""The experiments of Multi-Level Concept Splitting and Deep-HiCEM. All five share their trained models' results."""

from dataclasses import replace
from functools import partial

import numpy as np

from hcep_core.papers import published
from hcep_core.papers.report import Rows, Steps, dataset_of
from hcep_core.store.workspace import Workspace

_RECIPES = {
    "paper": published.DEEP_HICEM,
    "guided": "Deep-HiCEM, guided recipe",
    "default": "Deep-HiCEM, default recipe",
}
_CAPPED = ("baselines", "paper")


def _train(workspace: Workspace, what: str, seed: int, steps: Steps) -> Rows:
    from hcep_core.concepts.discovery.options import DiscoveryOptions
    from hcep_core.concepts.discovery.pipeline import find_concepts, score_networks, train_networks
    from hcep_core.concepts.discovery.recipes.registry import recipe_named
    from hcep_core.concepts.interventions import curves_by_order, curves_by_scope
    from hcep_core.papers.baselines import concept_texts, run_baselines
    from hcep_core.runtime.training import Run
    from hcep_core.tasks.discover.data import concept_data, sample_rows
    from hcep_core.tasks.discover.patches import regions_for

    rows = sample_rows(workspace)
    data = concept_data(workspace, rows, workspace.tree)
    run = Run(seed, steps.device, steps.progress, steps.autoencoder_epochs)
    if what == "baselines":
        return [dict(row) for row in run_baselines(data, concept_texts(workspace, data, steps.progress), run)]
    options = DiscoveryOptions(what, absent=recipe_named(what).reads_finer_labels and data.needs_absent)
    regions, _ = regions_for(workspace, rows, data, options, run)
    data = replace(data, regions=regions)
    result = find_concepts(data, options, run)
    networks = train_networks(result.found, data, options, run, result.cem)
    network = networks["deep-hicem"]
    curves = {"curves": curves_by_scope(network, data), "orders": curves_by_order(network, data)}
    return [{"model": _RECIPES[what], **score_networks(networks, data), **curves}]


def trained(workspace: Workspace, what: str, seed: int, steps: Steps) -> Rows:
    """The results of the ``baselines``, or of the Deep-HiCEM of a recipe."""
    cap = f"-{steps.autoencoder_epochs}-epochs" if steps.autoencoder_epochs and what in _CAPPED else ""
    name = f"{what}-{seed}{cap}"
    return steps.once(workspace, name, partial(_train, workspace, what, seed, steps))


def _results(workspace: Workspace, steps: Steps) -> dict[str, Rows]:
    """For each model, its row from each seed."""
    models: dict[str, Rows] = {}
    for seed in range(steps.seeds):
        for what in ("baselines", *_RECIPES):
            for row in trained(workspace, what, seed, steps):
                models.setdefault(row["model"], []).append(row)
    return models


def _deviation(values: list[float] | np.ndarray) -> float | None:
    return float(np.std(values)) if len(values) > 1 else None


def table(measure: str, steps: Steps) -> Rows:
    printed = {
        (dataset, model): value
        for model, values in published.CONCEPT_TABLES[measure].items()
        for dataset, value in zip(published.CONCEPT_DATASETS, values, strict=True)
    }
    rows = []
    for workspace in steps.workspaces:
        results = _results(workspace, steps)
        for model in (*published.CONCEPT_TABLES[measure], _RECIPES["guided"], _RECIPES["default"]):
            values = [row[measure] for row in results.get(model, []) if row[measure] is not None]
            ours = {
                "ours": float(np.mean(values)) if values else None,
                "deviation": _deviation(values),
            }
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
