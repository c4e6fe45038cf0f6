from hcep_ui.frame import show_workspace_page
from hcep_ui.views import hierarchy

show_workspace_page("Hierarchy", "What is in this tree, and what does each step mean?", hierarchy.draw)
