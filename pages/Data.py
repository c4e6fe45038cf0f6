from hcep_ui.components.frame import show_page
from hcep_ui.views.data.page import draw

show_page("Data", "How do I get my images in, and my results out?", draw)
