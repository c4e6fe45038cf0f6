from hcep_ui.frame import show_workspace_page
from hcep_ui.views import evaluate

show_workspace_page("Evaluate", "How good are the explanations, and where do they fail?", evaluate.draw)
