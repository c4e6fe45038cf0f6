"""Saying when a concept model was made with finer labels than the provided ones."""

from hcep_core.concepts.reports import Origin
from hcep_core.store.parts.reports import read_report
from hcep_core.store.workspace import Workspace


def had_finer_labels(origin: Origin) -> bool:
    from hcep_core.concepts.discovery.recipes.registry import RECIPES  # only now, as it loads PyTorch

    recipe = RECIPES.get(origin["recipe"])
    return bool(recipe and recipe.reads_finer_labels and len(origin["labels_used"]) > len(origin["provided"]))


def finer_labels_note(workspace: Workspace) -> str:
    """Empty if it was not."""
    if workspace.status("concepts") == "ready" and had_finer_labels(read_report(workspace)):
        return "Finer labels than the provided ones helped to find this model's concepts, so this is the best case."
    return ""
