"""The Review page."""

from functools import partial

from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import lead, panel, views
from hcep_ui.views.review import duplicates, finding, history, outliers, suspects, unconfirmed, weak_groups


def draw(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("There is nothing to review, as this workspace has only class names.")
        panel("elsewhere", tag("button.chip.link", "Add images to it", send={"page": "Data", "view": "add-images"}))
        return
    shown = {
        "Wrong labels": suspects,
        "Duplicates": duplicates,
        "Outliers": outliers,
        "Weak groups": weak_groups,
        "Unconfirmed": unconfirmed,
        "Find": finding,
        "History": history,
    }
    first = "wrong-labels" if workspace.images.is_labelled else "unconfirmed"
    views({label: partial(view.draw, workspace) for label, view in shown.items()}, first)
