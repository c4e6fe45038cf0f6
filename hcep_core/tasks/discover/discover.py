"""Discovering concepts in a workspace, and training a model on them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hcep_core.concepts.data import ConceptData, Regions, are_scenes
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import (
    find_concepts,
    require_enough_images,
    run_controls,
    score_networks,
    stability_of,
    train_networks,
)
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult
from hcep_core.concepts.discovery.recipes.registry import RECIPES as RECIPES
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.discovery.regions import find_regions
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.reports import Controls, Origin, Report
from hcep_core.patches.codes import PatchCodes
from hcep_core.pursuit.metrics import leak_note
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.concepts import save_model, save_preview
from hcep_core.store.results import read_patches, save_patches
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import (
    class_titles,
    concept_data,
    current_training_labels,
    find_splittable,
    own_concepts,
    sample_rows,
)
from hcep_core.tasks.discover.model import check_granularity
from hcep_core.tasks.discover.names import Names, class_names, name_concepts
from hcep_core.tasks.discover.patches import compute_codes
from hcep_core.tasks.discover.runs import inherited_edits
from hcep_core.tasks.embed.words import vocabulary_for
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.types import Outcome


# MERGED Whether a discovery splits whole images or regions, and getting the regions if so.
def regions_for(
    workspace: Workspace, rows: np.ndarray, data: ConceptData, options: DiscoveryOptions, run: Run
) -> tuple[Regions | None, list[str]]:
    """With notes for the report. Regions that were asked for, and cannot be had, are an error."""
    recipe = recipe_named(options.recipe)
    asked = options.regions
    if asked and not recipe.splits_regions:
        raise HcepError("Only the default recipe splits regions. Discover with that one.")
    if asked and len(data.top_concepts) < 2:
        raise HcepError("A label's region is found from the images without it, so this needs two labels or more.")
    is_wanted = are_scenes(data.columns(data.top_concepts)[data.seen]) if asked is None else asked
    if not is_wanted or not recipe.splits_regions or not options.discovery:
        return None, []
    try:
        patches = _patches(workspace, run.progress)
    except HcepError as error:
        if asked:
            raise
        return None, [f"Whole images were split, though they have several labels each. {error}"]

    is_in_data = np.isin(patches.rows, rows)
    positions = np.searchsorted(rows, patches.rows[is_in_data])
    regions = find_regions(data, positions, patches.codes[is_in_data], patches.book, run)
    note = "It looked at what lies where each label is, not at whole images."
    if len(positions) < len(workspace.images):
        note += f" That was seen in {len(positions):,} images, and is estimated for the rest."
    return regions, [note]


def _patches(workspace: Workspace, progress: Progress) -> PatchCodes:
    """They are saved at once, so that a failure later on does not lose the wait."""
    latest = read_workspace(workspace.name, workspace.device)
    if latest.stamp("dataset") == workspace.stamp("dataset") and (stored := read_patches(latest)):
        return stored
    patches = compute_codes(workspace, progress)
    save_patches(workspace, patches)
    return patches


# MERGED Discovering concepts in a workspace, and training a model on them.
def discover_concepts(
    workspace: str,
    *,
    bank: bool = True,
    recipe: str = "default",
    seed: int = 0,
    absent: bool = False,
    max_concepts: int | None = None,
    sizes: Sequence[int] = (),
    under: Sequence[str] = (),
    granularity: int = 0,
    discovery: bool = True,
    regions: bool | None = None,
    device: str | None = None,
    progress: Progress = silent,
) -> Report:
    """Discover concepts, train on them and store the model, as ``hcep discover`` does. Returns its report.

    ``under`` names the nodes or concept columns to split, in place of the top ones. Without ``discovery``, the model
    is trained on all the labels that you gave and on nothing else. ``regions`` splits each concept by what lies where
    it is; by default that is done where images have several labels each.
    """
    options = _options(recipe, bank, absent, max_concepts, sizes, under, granularity, discovery, regions)
    return _discover(workspace, options, seed, device, progress)


def discover_with_preview(
    name: str, progress: Progress, recipe: str = "default", seed: int = 0, **choices: Any
) -> Outcome:
    """For a page, which shows the concepts while the networks train. Its notes are on the page already."""
    _discover(name, _options(recipe, **choices), seed, None, progress, on_found=save_preview)
    return {}


def _options(
    recipe: str,
    bank: bool = True,
    absent: bool = False,
    max_concepts: int | None = None,
    sizes: Sequence[int] = (),
    under: Sequence[str] = (),
    granularity: int = 0,
    discovery: bool = True,
    regions: bool | None = None,
) -> DiscoveryOptions:
    if min([*sizes, 2]) < 2 or (max_concepts is not None and max_concepts < 1):
        raise HcepError("The most concepts must be 1 or more, and each size 2 or more.")
    if under and not discovery:
        raise HcepError("Nothing is split without discovery. Either name nodes to look under, or turn discovery off.")
    chosen = (under,) if isinstance(under, str) and under else tuple(under)
    return DiscoveryOptions(recipe, bank, absent, max_concepts, sizes, chosen, granularity, discovery, regions)


def _discover(
    name: str,
    options: DiscoveryOptions,
    seed: int,
    device: str | None,
    progress: Progress,
    on_found: Callable[[Workspace, Findings], None] | None = None,
) -> Report:
    check_granularity(options.granularity, recipe_named(options.recipe).has_granularity)
    if seed < 0:
        raise HcepError("The seed must be 0 or more.")
    with exclusive(name):
        workspace = read_workspace(name, device)
        if options.under:
            options = replace(options, under=find_splittable(workspace, options.under))
        given = options.under if options.discovery else own_concepts(workspace)
        rows = sample_rows(workspace)
        data = concept_data(workspace, rows, workspace.tree, given)
        require_enough_images(data, options)

        run = Run(seed, workspace.device, progress)
        regions, notes = regions_for(workspace, rows, data, options, run)
        data = replace(data, regions=regions)
        result = find_concepts(data, options, run)
        result = replace(result, notes=[*notes, *result.notes])
        findings = _findings(workspace, rows, data, options, run, result)
        if on_found:
            on_found(workspace, findings)
        controls = run_controls(result, data, options, run)
        networks = train_networks(findings.found, data, options, run, result.cem)

        edits, notes = inherited_edits(read_workspace(name, device), findings, data.x)
        findings.origin["notes"] += notes
        return score_and_save(workspace, findings, networks, data, controls, edits=edits)


def _findings(
    workspace: Workspace,
    rows: np.ndarray,
    data: ConceptData,
    options: DiscoveryOptions,
    run: Run,
    result: DiscoveryResult,
) -> Findings:
    recipe = recipe_named(options.recipe)
    notes = [*_constant_concepts(data), *result.notes]
    n_labelled = int(np.count_nonzero(workspace.images.labels >= 0))
    if len(rows) < n_labelled:
        notes.append(f"The model learnt from a sample of {len(rows):,} of the {n_labelled:,} images.")
    if n_left := int(np.count_nonzero((workspace.images.labels < 0) & ~workspace.labelling.dropped)):
        notes.append(f"Images with no label were not looked at: {n_left:,}. Label them, or sort them, under Review.")
    origin = Origin(
        recipe=options.recipe,
        seed=run.seed,
        used_bank=recipe.uses_bank(data, options),
        absent=options.absent,
        provided=data.provided.ids,
        labels_used=_labels_used(workspace, data, options),
        notes=notes,
    )
    run.progress("Naming the concepts", 0, 0)
    names = _first_names(workspace, data, options, result)
    found = result.found.renamed(names.chosen)
    return Findings(
        origin=origin,
        rows=rows,
        hierarchy=workspace.tree,
        found=found,
        clusterings=result.clusterings,
        stability=result.clusterings.stability if result.clusterings else stability_of(found, data, run.seed),
        names=names.chosen,
        suggestions=names.runners_up,
        applied=Edits(granularity=options.granularity),
        training_labels=current_training_labels(workspace, rows),
        first_classes=workspace.tree.classes,
        digests=workspace.images.digests[rows],
    )


def _constant_concepts(data: ConceptData) -> list[str]:
    if len(data.provided) == 1:
        return []
    constant = [id for id in data.provided.ids if len({0, 1} & set(data.labels[id][data.train].tolist())) < 2]
    return [f"'{id}' is the same in every training image, so it tells the model nothing." for id in constant]


def _labels_used(workspace: Workspace, data: ConceptData, options: DiscoveryOptions) -> list[str]:
    recipe = recipe_named(options.recipe)
    if not workspace.images.is_labelled and workspace.images.concepts is None:
        return []
    used = list(data.provided.ids)
    if recipe.reads_finer_labels:
        used += workspace.tree.classes
    if recipe.uses_bank(data, options):
        used += data.bank
    return list(dict.fromkeys(used))


def _first_names(workspace: Workspace, data: ConceptData, options: DiscoveryOptions, result: DiscoveryResult) -> Names:
    """A recipe that reads the classes may name by them too. Concepts picked by the bank have its names already."""
    recipe = recipe_named(options.recipe)
    found = result.found
    if recipe.uses_bank(data, options):
        return Names({}, {})
    by_class = class_names(found, data, class_titles(workspace)) if recipe.reads_finer_labels else {}
    names = name_concepts(found.renamed(by_class), data, vocabulary_for(workspace), by_class, result.clusterings)
    return Names(by_class | names.chosen, names.runners_up)


def score_and_save(
    workspace: Workspace,
    findings: Findings,
    networks: dict[str, ConceptNetwork],
    data: ConceptData,
    controls: Controls | None,
    unchanged: tuple[str, ...] = (),
    edits: Edits | None = None,
) -> Report:
    report: Report = {
        **findings.origin,
        **score_networks(networks, data),
        "granularity": findings.applied.granularity,
        "controls": controls,
        "measure": concept_measure(workspace),
    }
    if data.leaked.any():
        report["notes"] = [*report["notes"], leak_note(int(data.leaked.sum()), len(data.test))]
    found = replace(findings.found, tree=networks["deep-hicem"].tree)
    save_model(workspace, replace(findings, found=found), networks, report, unchanged, edits)
    return report
