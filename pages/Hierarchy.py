from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.hierarchy import draw

show_workspace_page("Hierarchy", "What is in this tree, and what does each step mean?", draw)
