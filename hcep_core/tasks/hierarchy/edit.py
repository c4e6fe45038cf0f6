"""Choosing, editing, importing and exporting a workspace's hierarchy."""

from functools import partial
from pathlib import Path

import numpy as np

from hcep_core.backbones.cache import embed_texts
from hcep_core.files.text import Decoder
from hcep_core.hierarchy.edits import group as group
from hcep_core.hierarchy.edits import move as move
from hcep_core.hierarchy.edits import rename as rename
from hcep_core.hierarchy.formats import read_hierarchy, write_hierarchy
from hcep_core.hierarchy.induction import induce_hierarchy
from hcep_core.hierarchy.language_model import ask_for_hierarchy, is_configured
from hcep_core.hierarchy.matching import attach_classes
from hcep_core.hierarchy.senses import choose_senses
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.hierarchy.wordnet import is_known, sense, wordnet_tree
from hcep_core.hierarchy.wordnet import senses_of as senses_of
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.edits import TreeWithSenses, read_senses, read_tree_history, save_arrangement
from hcep_core.store.transactions import exclusive
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.types import Outcome

_SOURCE_TITLES = {
    "folders": "The source's own",
    "wordnet": "WordNet, by class name",
    "induce": "Induced from how classes look",
    "llm": "The configured language model",
}
SOURCES = tuple(_SOURCE_TITLES)


def offered_sources() -> dict[str, str]:
    """The titles of the ``SOURCES`` that can be used here."""
    return {source: title for source, title in _SOURCE_TITLES.items() if source != "llm" or is_configured()}


def rearrange(name: str, source: str, progress: Progress = silent) -> Outcome:
    """Replace the tree by one from ``SOURCES``."""
    with exclusive(name):
        workspace = read_workspace(name)
        workspace.require_classes("nothing to arrange")
        classes = workspace.images.tree if source == "folders" else workspace.tree
        text = workspace.require_backbone() if workspace.has_text and source == "wordnet" else None
        found = arrange(source, classes, workspace.pursuit.means, text, workspace.device, progress)
        set_tree(workspace, found.tree, found.senses)
    summary = "Undo, under 'Edit this node' on the Hierarchy page, brings the old tree back."
    return {"warnings": found.warnings, "summary": summary}


def arrange(
    source: str,
    classes: Hierarchy,
    means: np.ndarray,
    text_backbone: str | None,
    device: str | None,
    progress: Progress = silent,
) -> TreeWithSenses:
    """A tree over the leaves of ``classes``, whose prototypes are ``means``, from one of ``SOURCES``."""
    progress("Arranging the classes", 0, 0)
    names = _class_names(classes)
    if source == "induce":
        return TreeWithSenses(induce_hierarchy(classes.classes, [*names.values()], means))
    if source == "llm":
        return TreeWithSenses(ask_for_hierarchy(classes))
    if source == "wordnet":
        return _arrange_by_wordnet(names, means, text_backbone, device, progress)
    return TreeWithSenses(classes)


def _arrange_by_wordnet(
    names: dict[str, str], means: np.ndarray, text_backbone: str | None, device: str | None, progress: Progress
) -> TreeWithSenses:
    asked = [label if is_known(label) else name for label, name in names.items()]
    warnings = []
    try:
        encoder = partial(embed_texts, text_backbone, device=device, progress=progress) if text_backbone else None
        wnids, borrowed = choose_senses(asked, means, encoder)
    except HcepError as error:
        wnids, borrowed = choose_senses(asked, means)
        warnings.append(f"WordNet senses were chosen without the text encoder. {error}")
    if borrowed:
        placed = name_some(f"{asked[n]}' beside '{asked[other]}" for n, other in borrowed.items())
        warnings.append(f"WordNet lacks {len(borrowed)} names, which were placed by their looks: {placed}.")
    senses = dict(zip(names, wnids, strict=True))
    return TreeWithSenses(wordnet_tree(senses, names), senses, tuple(warnings))


def _class_names(tree: Hierarchy) -> dict[str, str]:
    return {label: tree.names[leaf] for label, leaf in zip(tree.classes, tree.leaves, strict=True)}


def from_file(path: Path, classes: Hierarchy, decoder: Decoder) -> Hierarchy:
    if not path.is_file():
        raise HcepError(f"The hierarchy '{path}' is no file. Use {', '.join(SOURCES)} or the path of a file.")
    return attach_classes(read_hierarchy(path.read_bytes(), path.name, decoder), classes)


def import_tree(workspace: Workspace, data: bytes, file_name: str) -> list[str]:
    """Replace the tree by that of an outline, table or JSON file. Returns notes for the user."""
    decoder = Decoder()
    tree = attach_classes(read_hierarchy(data, file_name, decoder), workspace.tree)
    set_tree(workspace, tree, {})
    return [*_side_effects(workspace, []), *decoder.warnings]


def export_tree(workspace: Workspace, suffix: str) -> str:
    """As the text of a ``.txt``, ``.csv`` or ``.json`` file."""
    return write_hierarchy(workspace.tree, suffix, workspace.images.tree)


def apply_edit(workspace: Workspace, edited: Hierarchy) -> list[str]:
    """Store what ``rename``, ``move`` or ``group`` has made of the tree. Returns notes for the user."""
    set_tree(workspace, edited)
    return _side_effects(workspace, [node.name for node in workspace.tree.nodes if node.id not in edited.index])


def _side_effects(before: Workspace, dissolved: list[str]) -> list[str]:
    """Sentences on what else a change of the tree has brought about."""
    after = read_workspace(before.name)
    notes = [f"A group needs two members, so {name_some(dissolved)} is gone."] if dissolved else []
    for artifact, title in (("concepts", "concept model"), ("evaluation", "stored evaluation")):
        if before.status(artifact) == "ready" and after.status(artifact) == "stale":
            notes.append(f"The {title} is out of date now.")
    if notes:
        notes.append("'Undo the last edit' puts that right.")
    if before.bundled:
        notes.append("This is your own copy of the demo now. Deleting it, under Data, brings the original back.")
    return notes


def set_tree(workspace: Workspace, tree: Hierarchy, senses: dict[str, str] | None = None) -> None:
    """Store another tree over the same classes. Prototypes are kept by class, so nothing needs refitting."""
    present = TreeWithSenses(workspace.stored_tree, read_senses(workspace))
    new = TreeWithSenses(tree, present.senses if senses is None else senses)
    save_arrangement(workspace, new, [*read_tree_history(workspace), present.to_record()])


def undo(workspace: Workspace) -> None:
    history = read_tree_history(workspace)
    if not history:
        raise HcepError("There is nothing to undo.")
    *earlier, last = history
    save_arrangement(workspace, TreeWithSenses(Hierarchy.from_records(last["tree"]), last["senses"]), earlier)


def class_senses(workspace: Workspace) -> dict[str, str]:
    """The WordNet id of each present class that WordNet has placed."""
    present = set(workspace.tree.classes)
    return {label: wnid for label, wnid in read_senses(workspace).items() if label in present}


def describe_sense(wnid: str) -> str:
    found = sense(wnid)
    return f"{found.name}: {found.definition}"


def set_sense(workspace: Workspace, label: str, wnid: str) -> None:
    """Give a class another WordNet sense, and make the tree anew from the senses."""
    senses = read_senses(workspace) | {label: sense(wnid).wnid}
    names = {label: label.rpartition("/")[2] for label in senses} | _class_names(workspace.tree)
    set_tree(workspace, wordnet_tree(senses, names), senses)
