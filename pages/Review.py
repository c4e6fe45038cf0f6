from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.review.page import draw

show_workspace_page("Review", "Which labels are wrong, and where does the model fail?", draw, refits=False)
