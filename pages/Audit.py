from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.audit.page import draw

show_workspace_page("Audit", "What does my own model rely on, and can that be repaired?", draw, refits=False)
