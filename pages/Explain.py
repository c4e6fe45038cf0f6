from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.explain.page import draw

show_workspace_page("Explain", "Why does the model say what it says?", draw)
