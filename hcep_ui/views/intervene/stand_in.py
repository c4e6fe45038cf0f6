"""The Intervene page: whose labels stand in for the person who corrects."""

from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import concept_measure
from hcep_core.tasks.concept_model import load_model
from hcep_ui.components.finer_labels import finer_labels_note


def stand_in(workspace: Workspace) -> str:
    model = load_model(workspace)
    discovered = [concept for concept in model.network.tree.concepts if concept.discovered]
    n_matched = sum(concept.match is not None for concept in discovered)
    who = "The dataset's own test labels stand in for the person who corrects."
    if concept_measure(workspace) == "agreement":
        who = "The test labels, some of them the machine's, stand in for the person who corrects."
    if not discovered:
        return who
    if not n_matched:
        return (
            f"{who} No finer label matches a discovered concept, so nobody can score a correction of one. "
            "They can only be forced on or off."
        )
    matched = f"{n_matched} of the {len(discovered)} discovered concepts take those of a finer label that they match"
    rest = "; the others can only be forced." if n_matched < len(discovered) else "."
    return f"{who} {matched}{rest} {finer_labels_note(workspace)}".strip()
