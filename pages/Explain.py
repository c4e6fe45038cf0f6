from hcep_ui.frame import show_workspace_page
from hcep_ui.views import explain

show_workspace_page("Explain", "Why does the model say what it says?", explain.draw)
