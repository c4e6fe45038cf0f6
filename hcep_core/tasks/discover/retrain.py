"""Training the concept model again, on the same concepts, after edits to them or to the labels."""

from dataclasses import replace

import numpy as np

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.options import DiscoveryOptions
from hcep_core.concepts.discovery.pipeline import stability_of, train_networks
from hcep_core.concepts.reports import Report
from hcep_core.datasets.dataset import TRAIN
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.runtime.training import Run
from hcep_core.store.results import read_report
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import concept_data, current_training_labels, sample_rows
from hcep_core.tasks.discover.discover import score_and_save
from hcep_core.tasks.discover.model import ConceptModel, Cut, data_of, load_model
from hcep_core.tasks.discover.parts import with_all_parts
from hcep_core.tasks.discover.taught import for_training
from hcep_core.tasks.types import Outcome

# A marked image counts many times: a mark mostly says that the model is wrong,
# and one image among thousands would not move it.
_WEIGHT_OF_A_MARK = 20
_MOST_SHARE_OF_MARKS = 0.25


def retrain_concepts(workspace: str, *, device: str | None = None, progress: Progress = silent) -> Report:
    """Train the concept model on the concepts and labels as they now stand, as ``hcep retrain`` does."""
    with exclusive(workspace):
        opened = read_workspace(workspace, device)
        cut = Cut(opened)
        model = cut.model
        edits = cut.edits
        is_stale = opened.status("concepts") == "stale"
        findings = with_all_parts(opened, model.findings, progress)
        if is_stale:
            findings = _on_present_labels(opened, findings, edits)
            edits = edits.moved(model.findings.positions(findings.rows))
        split = findings.training_labels.split.copy()
        split[edits.marked] = TRAIN  # an image that the model learns from can no longer test it
        findings = replace(findings, training_labels=replace(findings.training_labels, split=split))
        data = data_of(opened, findings)
        findings = _edited(findings, data, cut, edits)

        origin = findings.origin
        options = DiscoveryOptions(origin["recipe"], bank=origin["used_bank"])
        run = Run(origin["seed"], opened.device, progress)
        cem = None if is_stale else model.networks["cem"]
        controls = None if is_stale else read_report(opened)["controls"]
        found = for_training(opened, findings, data.test, edits.repairs)
        networks = train_networks(found, _weighted(data, edits), options, run, cem)
        return score_and_save(opened, findings, networks, data, controls, unchanged=("edits",))


def retrain(name: str, progress: Progress = silent) -> Outcome:
    """The job that a page starts. Its summary compares the new model with the old."""
    before = read_report(read_workspace(name))
    after = retrain_concepts(name, progress=progress)
    was = f"{before['n_discovered']} and its test {before.get('measure', 'accuracy')} {before['task_accuracy']:.1%}"
    now = f"{after['n_discovered']}, and its test {after['measure']} is {after['task_accuracy']:.1%}"
    if without := after.get("without_leaks"):
        now += f" ({without['task_accuracy']:.1%} without leaks)"
    back = "Earlier models, on Discover, has the old one."
    return {"summary": f"The model's discovered concepts number {now}. Before, they numbered {was}. {back}"}


def can_retrain(workspace: Workspace) -> bool:
    """Whether the concepts that the model was given are still those that the labels give."""
    findings = load_model(workspace).findings
    return workspace.status("concepts") != "stale" or _has_same_provided(workspace, findings)


def _has_same_provided(workspace: Workspace, findings: Findings) -> bool:
    provided = findings.origin["provided"]
    rows = sample_rows(workspace)
    _, firsts = np.unique(workspace.images.split[rows], return_index=True)
    try:
        data = concept_data(workspace, rows[firsts], _with_earlier_names(workspace, findings.hierarchy), provided)
    except HcepError:
        return False
    return set(data.provided.ids) == set(provided)


def _with_earlier_names(workspace: Workspace, earlier: Hierarchy) -> Hierarchy:
    """The present tree with the nodes' earlier names, since provided concepts are known by those paths."""
    names = dict(zip(earlier.ids, earlier.names, strict=True))
    return Hierarchy(replace(node, name=names.get(node.id, node.name)) for node in workspace.tree.nodes)


def _on_present_labels(workspace: Workspace, findings: Findings, edits: Edits) -> Findings:
    """The same concepts, for the images and labels as they now stand. An image once trained on is never tested on."""
    if not _has_same_provided(workspace, findings):
        raise HcepError(
            f"The top of the tree of '{workspace.name}' is not the one that its concepts were found under. "
            "Discover again, or undo the change."
        )
    marked = findings.rows[edits.marked]
    rows = np.union1d(sample_rows(workspace), marked[workspace.images.labels[marked] >= 0])
    training_labels = current_training_labels(workspace, rows)
    trained_before = np.isin(rows, findings.rows[findings.training_labels.split == TRAIN])
    split = np.where(trained_before, TRAIN, training_labels.split).astype(np.int8)
    return replace(
        findings.moved_to(rows),
        digests=workspace.images.digests[rows],
        hierarchy=_with_earlier_names(workspace, findings.hierarchy),
        training_labels=replace(training_labels, split=split),
    )


def _weighted(data: ConceptData, edits: Edits) -> ConceptData:
    """The data with its marked images repeated in the training set."""
    marked = edits.marked
    room = int(_MOST_SHARE_OF_MARKS * len(data.train)) // max(len(marked), 1)
    return replace(data, train=np.concatenate([data.train, marked.repeat(min(_WEIGHT_OF_A_MARK - 1, room))]))


def _edited(findings: Findings, data: ConceptData, cut: Cut, edits: Edits) -> Findings:
    """The findings with the edits applied. With clusterings those can still be undone; without, they are for good."""
    if not findings.clusterings:
        found = edits.apply(_filled_in(findings, cut.model, data))
        stability = stability_of(found, data, findings.origin["seed"])
        permanent_edits = findings.permanent_edits.followed_by(Edits(names=edits.names, marks=edits.marks))
        return replace(
            findings,
            found=found,
            stability=stability,
            suggestions=cut.suggestions,
            permanent_edits=permanent_edits,
            applied=Edits(repairs=edits.repairs),
        )
    found = edits.apply(findings.clusterings.label_for_training(cut.tree.without_parts(), data))
    names = findings.names | dict(zip(cut.tree.ids, cut.tree.names, strict=True))
    return replace(findings, found=found, names=names, suggestions=cut.suggestions, applied=edits)


def _filled_in(findings: Findings, model: ConceptModel, data: ConceptData) -> ConceptLabels:
    """The stored labels. The old network supplies those of images that are new to training, or have another class."""
    tree = findings.found.tree
    labels = findings.found.labels.copy()
    provided_labels = data.columns(findings.origin["provided"])
    stored = labels[:, [tree.index[id] for id in findings.origin["provided"]]]
    differs = ~np.isnan(provided_labels) & (stored != provided_labels)
    rows = data.train_and_val[differs[data.train_and_val].any(1)]
    if len(rows):
        labels[rows] = findings.label(
            tree, data.x[rows], provided_labels[rows], np.full(len(rows), -1), model.network
        ).labels
    labels[data.test] = np.nan
    return ConceptLabels(tree, labels)
