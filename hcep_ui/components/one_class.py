"""What a page that compares classes shows for a workspace with only one."""

from collections.abc import Callable

from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import panel


def needs_classes(lacking: str, draw: Callable[[Workspace], None]) -> Callable[[Workspace], None]:
    """``lacking`` follows "there is": ``nothing to score``."""

    def draw_or_explain(workspace: Workspace) -> None:
        if workspace.manifest["n_classes"] > 1:
            draw(workspace)
            return
        has = "only one class" if workspace.images.is_labelled else "no labels"
        link = tag("button.link", "Discover the groups in it →", send={"page": "Discover"})
        panel("one-class", tag("p.lead", f"This workspace has {has}, so there is {lacking}."), tag("p", link))

    return draw_or_explain
