from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.discover.page import draw

show_workspace_page("Discover", "What kinds and parts lie under my labels?", draw)
