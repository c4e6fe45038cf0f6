"""Running discovery, retraining and the baselines on a workspace."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import load_backbone
from hcep_core.concepts.baselines.table import ConceptTexts, run_baselines
from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery import pipeline
from hcep_core.concepts.discovery.splitting import SIZES, Splitting
from hcep_core.concepts.loop import Run
from hcep_core.concepts.recipes import recipe_named
from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.store.drafts import draft_of
from hcep_core.store.files import write_json
from hcep_core.store.locks import exclusive
from hcep_core.store.parts import concepts as store
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.concept_names import first_names, suggest_names


def _finish(workspace: Workspace, model: store.ConceptModel, unchanged: tuple[str, ...] = ()) -> dict[str, Any]:
    suggestions = suggest_names(workspace, model.discovery, model.data)
    report = model.report | pipeline.score(model.discovery, model.data) | {"suggested_names": suggestions}
    store.save_model(workspace, replace(model, report=report), unchanged)
    return {key: value for key, value in report.items() if key not in ("suggested_names", "concept_aucs")}


def discover_concepts(
    workspace: str,
    *,
    bank: bool = True,
    recipe: str = "default",
    seed: int = 0,
    absent: bool = False,
    max_concepts: int | None = None,
    sizes: Sequence[int] = (),
    device: str | None = None,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Discover concepts, train on them and store the model, as ``hcep discover`` does. Returns its scores."""
    chosen = recipe_named(recipe)
    if seed < 0 or min([*sizes, 2]) < 2 or (max_concepts is not None and max_concepts < 1):
        raise HcepError("The seed must be 0 or more, the most concepts 1 or more, and each size 2 or more.")
    with exclusive(workspace):
        opened = read_workspace(workspace, device)
        data = store.concept_data(opened, rows := store.sample_rows(opened), opened.tree)
        how = Splitting(
            use_bank=bank and bool(data.bank),
            absent=absent,
            sizes=(*sorted(sizes),) or SIZES,
            max_concepts=max_concepts,
        )
        found = pipeline.discover(data, chosen, how, Run(seed, opened.device, progress))
        if not how.use_bank:
            names = first_names(opened, found, data)
            for network in found.networks.values():
                network.tree = names.rename(network.tree)
            found = replace(found, found=replace(found.found, tree=names.rename(found.found.tree)))
        if len(rows) < len(opened.images):
            found.found.notes.append(f"A sample of {len(rows):,} of the {len(opened.images):,} images was used.")
        settings = {"recipe": recipe, "seed": seed, "used_bank": how.use_bank, "absent": absent}
        return _finish(opened, store.ConceptModel(found, data, rows, opened.tree, settings))


def retrain(name: str, progress: Progress = silent) -> dict[str, Any]:
    """Train again on the stored labels as the user has edited them. The edits become part of the model."""
    with exclusive(name):
        workspace = read_workspace(name)
        model, edits = store.load_model(workspace), store.load_edits(workspace)
        settings, cem = model.report, model.discovery.networks["cem"]
        run, recipe = Run(settings["seed"], workspace.device, progress), recipe_named(settings["recipe"])
        found = pipeline.train_on(
            edits.apply(model.discovery.found), cem, model.data, recipe, settings["used_bank"], run
        )
        return _finish(workspace, replace(model, discovery=found), unchanged=("edits",))


def concept_texts(workspace: Workspace, data: ConceptData, progress: Progress) -> ConceptTexts | None:
    if not workspace.has_text:
        return None
    backbone, names = workspace.require_backbone(), [name.rpartition("/")[2] for name in data.labels]
    typical = load_backbone(backbone, workspace.device, progress).typical_cosine
    return ConceptTexts(embed_texts(backbone, names, workspace.device, progress), typical)


def store_baselines(name: str, progress: Progress = silent) -> dict[str, Any]:
    """The second paper's baselines, kept for the Evaluate page."""
    with exclusive(name):
        workspace = read_workspace(name)
        data = store.concept_data(workspace, store.sample_rows(workspace), workspace.tree)
        rows = list(run_baselines(data, concept_texts(workspace, data, progress), Run(0, workspace.device, progress)))
        with draft_of(name) as draft:
            write_json(draft.add("baselines", store.concept_stamp(workspace)) / "baselines.json", rows)
            draft.commit(workspace.manifest)
    return {}
