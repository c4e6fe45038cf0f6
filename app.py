"""HCEP Explorer. Run it with ``streamlit run app.py``."""

from hcep_ui.components.frame import show_page
from hcep_ui.views.home import draw

show_page("Home", "HCEP Explorer", draw)
