"""The Discover page: making classes of its concepts."""

from hcep_core.tasks.adopting import adopt_concepts
from hcep_ui.components.actions import action_button, announce
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import counted
from hcep_ui.components.widgets import inline_progress
from hcep_ui.views.discover.shown import Shown


def offer_adoption(shown: Shown, concept: int | None) -> None:
    """Of one concept, or of all that lie under it or on the page."""
    tree = shown.tree
    below = tree.subtree(-1 if concept is None else concept)
    if not tree.discovered[below].any() or (concept is not None and shown.is_gone(concept)):
        return
    is_one = concept is not None and tree.discovered[concept]
    name = shown.workspace.name

    def adopt() -> None:
        chosen = [] if concept is None else [tree.ids[concept]]
        with inline_progress() as progress:
            result = adopt_concepts(name, chosen, granularity=shown.edits.granularity, progress=progress)
        if not result["changed"]:
            announce("That is in the tree already.")
            return
        announce(
            f"The tree has {result['n_classes']:,} classes now, which Explain, Hierarchy, Geometry and Evaluate use. "
            f"The machine gave a finer label to {counted(result['changed'], 'image')}: confirm or undo that in Review."
        )

    hint = "Discovered concepts become classes, under the names that they have here. It can be undone."
    action_button("Add it to the tree" if is_one else "Add to the tree", adopt, help=hint, disabled=is_busy(name))
