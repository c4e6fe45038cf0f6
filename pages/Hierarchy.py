from hcep_ui.components.frame import show_workspace_page
from hcep_ui.components.one_class import needs_classes
from hcep_ui.views.hierarchy.page import draw

show_workspace_page(
    "Hierarchy", "What is in this tree, and what does each step mean?", needs_classes("no tree to show", draw)
)
