from hcep_ui.components.frame import show_workspace_page
from hcep_ui.views.geometry import draw

show_workspace_page("Geometry", "Does the space have the shape that the method assumes?", draw)
