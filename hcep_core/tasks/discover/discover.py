"""Discovering concepts in a workspace, and training a concept model on them.

The model is a Deep-HiCEM, a deep hierarchical concept embedding model, which predicts the class through the tree of
concepts. ``discover`` is the whole job. It reads through ``data`` and ``patches``, names through ``names``, and looks
inside the images through ``parts``.
"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hcep_core.concepts.data import ConceptData
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings, follow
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
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.reports import Controls, Origin, Report
from hcep_core.pursuit.metrics import leak_note
from hcep_core.runtime.devices import resolve_device
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.concepts import read_findings, save_model, save_preview
from hcep_core.store.images import identities, match_identities
from hcep_core.store.migrations import kept_digests
from hcep_core.store.results import can_open_concepts, read_edits, saved_or_applied_edits
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import (
    check_granularity,
    concept_data,
    current_training_labels,
    find_splittable,
    has_pictures,
    own_concepts,
    sample_rows,
)
from hcep_core.tasks.discover.names import initial_names
from hcep_core.tasks.discover.parts import PartSearch, goes_on_to_parts, same_parts
from hcep_core.tasks.discover.patches import regions_for
from hcep_core.tasks.discover.taught import answer_counts, for_training
from hcep_core.tasks.held_out import concept_measure
from hcep_core.tasks.types import Outcome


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
    is trained on all the labels that you gave and on nothing else. ``regions`` splits each concept by the region of
    the image that shows it; by default that is done where images have several labels each.
    """
    options = DiscoveryOptions(recipe, bank, absent, max_concepts, sizes, under, granularity, discovery, regions)
    return discover(workspace, options, Run(seed, resolve_device(device), progress))


def discover(
    name: str, options: DiscoveryOptions, run: Run, on_found: Callable[[Workspace, Findings], None] | None = None
) -> Report:
    """``on_found`` is given the concepts before the slow step, the training."""
    _check_options(options, run)
    with exclusive(name):
        # Load the images and their labels.
        workspace = read_workspace(name, run.device)
        options = replace(options, under=find_splittable(workspace, options.under))
        also_provided = options.under if options.discovery else own_concepts(workspace)
        rows = sample_rows(workspace)
        data = concept_data(workspace, rows, workspace.tree, also_provided)
        require_enough_images(data, options)
        needs_parts = bool(recipe_named(options.recipe).finds_parts)
        search = PartSearch(workspace, rows, data, run) if needs_parts else None
        regions, region_notes = regions_for(workspace, rows, data, options, run)
        data = replace(data, regions=regions)

        # Find the kinds and any parts, and name them.
        result = find_concepts(data, options, run)
        result = replace(result, notes=[*region_notes, *result.notes])
        findings = _named_findings(workspace, rows, data, options, run, result)
        if not search and goes_on_to_parts(workspace, data, options, findings):
            try:
                search = PartSearch(workspace, rows, data, run)
            except HcepError as error:
                findings = findings.with_note(f"It could not go on to parts. {error}")
        findings = search.add_parts(findings, options.max_concepts) if search else findings
        if options.discovery and not findings.parts and not findings.found.tree.discovered.any():
            findings = findings.with_note(_next_step(workspace, has_tried_parts=bool(search)))
        if on_found:
            on_found(workspace, findings)

        # Compare them with plainer methods, and train on them.
        findings = search.add_controls(findings) if search else findings
        controls = (
            findings.parts.controls if needs_parts and findings.parts else run_controls(result, data, options, run)
        )
        found = for_training(workspace, findings, data.test, _repairs_that_wait(workspace))
        networks = train_networks(found, data, options, run, result.cem)

        # Store the model, with the edits of the one before it. Some may have been made while this one trained.
        edits, edit_notes = _carry_over_edits(read_workspace(name, run.device), findings, data.x)
        findings.origin["notes"] += edit_notes
        return score_and_save(workspace, findings, networks, data, controls, edits=edits)


def discover_with_preview(name: str, progress: Progress, seed: int = 0, **options: Any) -> Outcome:
    """The job that a page starts, with the fields of ``DiscoveryOptions``. The page shows the report's notes itself."""
    discover(name, DiscoveryOptions(**options), Run(seed, resolve_device(), progress), on_found=save_preview)
    return {}


def _check_options(options: DiscoveryOptions, run: Run) -> None:
    if any(size < 2 for size in options.sizes) or (options.max_concepts is not None and options.max_concepts < 1):
        raise HcepError("The most concepts must be 1 or more, and each size 2 or more.")
    if options.under and not options.discovery:
        raise HcepError("Nothing is split without discovery. Either name nodes to look under, or turn discovery off.")
    if recipe_named(options.recipe).finds_parts and not options.discovery:
        raise HcepError("No part is found without discovery. Choose another recipe, or turn discovery on.")
    check_granularity(options.granularity, recipe_named(options.recipe).has_granularity)
    if run.seed < 0:
        raise HcepError("The seed must be 0 or more.")


def _repairs_that_wait(workspace: Workspace) -> dict[str, str]:
    """The present model's repairs, as of no concept. Like other edits, they reach the new one at its retraining."""
    with suppress(HcepError):
        return {f"/{id}": id for id in saved_or_applied_edits(workspace).repairs.values()}
    return {}


def _next_step(workspace: Workspace, has_tried_parts: bool) -> str:
    """What to try when nothing was found."""
    if not has_pictures(workspace):
        return "To look for parts inside the images, build the workspace from the pictures themselves."
    if not has_tried_parts:
        return "To look inside the images, find their parts: on Discover, or with --recipe parts."
    return "Add more images, build with another backbone, or look for a thing by an example with `hcep find`."


def _named_findings(
    workspace: Workspace,
    rows: np.ndarray,
    data: ConceptData,
    options: DiscoveryOptions,
    run: Run,
    result: DiscoveryResult,
) -> Findings:
    """The concepts with their names, and all that is stored with them."""
    run.progress("Naming the concepts", 0, 0)
    names = initial_names(workspace, rows, data, options, result, run.progress)
    found = result.found.renamed(names.chosen)
    return Findings(
        origin=_origin(workspace, data, options, run, [*result.notes, *names.notes]),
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


def _origin(workspace: Workspace, data: ConceptData, options: DiscoveryOptions, run: Run, notes: list[str]) -> Origin:
    """How the concepts were found, and which labels could shape them."""
    recipe = recipe_named(options.recipe)
    used = list(data.provided.ids)
    if recipe.reads_finer_labels:
        used += workspace.tree.classes
    if recipe.uses_bank(data, options):
        used += data.bank
    has_labels = workspace.images.is_labelled or workspace.images.concepts is not None
    return Origin(
        recipe=options.recipe,
        seed=run.seed,
        used_bank=recipe.uses_bank(data, options),
        absent=options.absent,
        provided=data.provided.ids,
        labels_used=list(dict.fromkeys(used)) if has_labels else list(data.attributes),
        notes=[*_constant_concepts(data), *notes, *_images_left_out(workspace, data)],
    )


def _constant_concepts(data: ConceptData) -> list[str]:
    ids = [id for id in data.provided.ids if id not in data.attributes]
    if len(ids) == 1:
        return []
    constant = [id for id in ids if len({0, 1} & set(data.labels[id][data.train].tolist())) < 2]
    return [f"'{id}' is the same in every training image, so it tells the model nothing." for id in constant]


def _images_left_out(workspace: Workspace, data: ConceptData) -> list[str]:
    notes = []
    is_labelled = workspace.images.labels >= 0
    if len(data.y) < is_labelled.sum():
        notes.append(f"The model learnt from a sample of {len(data.y):,} of the {is_labelled.sum():,} images.")
    if n_left := np.count_nonzero(~is_labelled & ~workspace.labelling.dropped):
        notes.append(f"Images with no label were not looked at: {n_left:,}. Label them, or sort them, under Review.")
    return notes


def _carry_over_edits(workspace: Workspace, new: Findings, x: np.ndarray) -> tuple[Edits | None, list[str]]:
    """The edits of the present model, moved to the new concepts with the same images, and notes for the report."""
    if "concepts" not in workspace.manifest["parts"]:
        return None, []
    try:
        old = read_findings(workspace, "concepts")
        edits = old.permanent_edits.followed_by(read_edits(workspace) or old.applied)
    except HcepError:
        return None, ["The model before this one could not be read, so any edits to it were not carried over."]
    if not edits.ids and not edits.count_since(Edits(granularity=edits.granularity)):
        return None, []

    same = same_parts(workspace, old.parts, new.parts, edits.ids) | {id: id for id in answer_counts(workspace)}
    followed = follow(edits, old, new, x, _positions_before(workspace, old, new), same)
    note = "Your edits have followed the concepts with the same images."
    if followed.lost:
        tree = old.with_parts(old.found.tree)
        names = dict(zip(tree.ids, tree.names, strict=True)) | old.names | edits.names
        note = f"These edited concepts were not found again: {name_some(names.get(id, id) for id in followed.lost)}."
        if can_open_concepts(workspace):
            note += f" `hcep restore {shlex.quote(workspace.name)}`, or Earlier models, brings them back."
    return followed.edits, [note]


def _positions_before(workspace: Workspace, old: Findings, new: Findings) -> np.ndarray:
    """Where each of the new model's images was among the old one's, or -1. After a rebuild, they go by content."""
    if can_open_concepts(workspace):
        return old.positions(new.rows)
    before = np.full(len(new.rows), -1)
    kept = kept_digests(workspace)
    digests = old.digests if kept is None else kept[old.rows]
    if digests is not None and new.digests is not None:
        earlier = identities([""] * len(old.rows), digests)
        present = identities([""] * len(new.rows), new.digests)
        for image, position in match_identities(earlier, present, by_name=False).items():
            before[position] = image.row
    return before


def score_and_save(
    workspace: Workspace,
    findings: Findings,
    networks: dict[str, ConceptNetwork],
    data: ConceptData,
    controls: Controls | None,
    unchanged: tuple[str, ...] = (),
    edits: Edits | None = None,
) -> Report:
    """Score the networks and store them, unless a part that must be ``unchanged`` has changed meanwhile."""
    learnt = {*networks["deep-hicem"].tree.ids, *findings.applied.repairs.values()}
    report: Report = {
        **findings.origin,
        **score_networks(networks, data),
        "n_discovered": int(findings.applied.tree_of(findings.with_parts(findings.found.tree)).discovered.sum()),
        "granularity": findings.applied.granularity,
        "controls": controls,
        "measure": concept_measure(workspace),
        "answers": {id: count for id, count in answer_counts(workspace).items() if id in learnt},
    }
    if data.leaked.any():
        report["notes"] = [*report["notes"], leak_note(int(data.leaked.sum()), len(data.test))]
    found = replace(findings.found, tree=networks["deep-hicem"].tree.without_parts())
    save_model(workspace, replace(findings, found=found), networks, report, unchanged, edits)
    return report
