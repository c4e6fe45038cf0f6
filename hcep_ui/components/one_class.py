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
        sort = tag("button.link", "Or sort its images by class names →", send={"page": "Review", "view": "unconfirmed"})
        can_sort = workspace.has_text and not workspace.images.is_labelled
        sentence = tag("p.lead", f"This workspace has {has}, so there is {lacking}.")
        panel("one-class", sentence, tag("p", link), tag("p", sort) if can_sort else None)

    return draw_or_explain
