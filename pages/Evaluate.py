from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.evaluate.page import draw

show_workspace_page("Evaluate", "How good are the explanations, and where do they fail?", draw)
