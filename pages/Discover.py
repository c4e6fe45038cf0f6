from hcep_core.workspace.workspace import Workspace
from hcep_ui.frame import show_workspace_page
from hcep_ui.views.training import has_model


def draw(workspace: Workspace) -> None:
    if has_model(workspace, "Discover"):
        from hcep_ui.views import discover  # only now, as it loads PyTorch

        discover.draw(workspace)


show_workspace_page("Discover", "What finer concepts lie under the coarse labels?", draw)
