"""HCEP Explorer. Run it with ``streamlit run app.py``."""

from hcep_ui.frame import show_page
from hcep_ui.views import home

show_page("Home", "HCEP Explorer", home.draw)
