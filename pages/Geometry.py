from hcep_ui.frame import show_workspace_page
from hcep_ui.views import geometry

show_workspace_page("Geometry", "Does the space have the shape that the method assumes?", geometry.draw)
