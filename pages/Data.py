from hcep_ui.frame import show_page
from hcep_ui.views import data

show_page("Data", "How do I get my own images in?", data.draw)
