from hcep_core.store.workspace import Workspace
from hcep_ui.components.frame import show_workspace_page
from hcep_ui.components.training import has_model


def draw(workspace: Workspace) -> None:
    if has_model(workspace, "Discover"):
        from hcep_ui.views.discover import page  # only now, as it loads PyTorch

        page.draw(workspace)


show_workspace_page("Discover", "What finer concepts lie under the coarse labels?", draw)
