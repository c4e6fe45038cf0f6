from functools import partial

from hcep_core.workspace.workspace import Workspace
from hcep_ui.frame import show_workspace_page
from hcep_ui.views.training import has_model
from hcep_ui.widgets import views


def draw(workspace: Workspace) -> None:
    if has_model(workspace, "Intervene"):
        from hcep_ui.views import intervene_curves, intervene_image, intervene_set  # only now, as they load PyTorch

        shown = {
            "One image": intervene_image.draw,
            "Test set": intervene_set.draw,
            "Curves": intervene_curves.draw,
        }
        views({label: partial(view, workspace) for label, view in shown.items()})


show_workspace_page("Intervene", "If I correct this concept, what happens?", draw)
