"""What surrounds every page: the sidebar, the chosen workspace, running jobs, and errors as messages."""

import os
from collections.abc import Callable

import streamlit as st

from hcep_core.devices import resolve_device
from hcep_core.jobs.control import all_jobs
from hcep_core.store import access
from hcep_core.store.manifest import workspace_names
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_ui.components.job_status import show_job
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import explain_failure

# For each page: its icon, and the bundled workspace that shows it best until the user chooses one.
PAGES = {
    "Home": ("home", "imagenet"),
    "Explain": ("psychology", "imagenet"),
    "Hierarchy": ("account_tree", "imagenet"),
    "Geometry": ("change_history", "imagenet"),
    "Evaluate": ("leaderboard", "fashion"),
    "Discover": ("search", "kitchens"),
    "Intervene": ("toggle_on", "kitchens"),
    "Data": ("folder_open", "imagenet"),
}
# Streamlit would fetch one of its own icons from the internet.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="#1f83c0" stroke="#1f83c0">
<path d="M5 19 12 5l7 14" fill="none" stroke-width="2"/><circle cx="12" cy="5" r="3.5"/>
<circle cx="19" cy="19" r="3.5"/><circle cx="5" cy="19" r="3.5" fill="white"/></svg>"""
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 2.6rem 2.2rem 4rem; max-width: 1500px; }
[data-stale="true"] { opacity: 1 !important; }
</style>"""


def _script(page: str) -> str:
    return "app.py" if page == "Home" else f"pages/{page}.py"


def _choose_workspace(page: str) -> str:
    names, state = workspace_names(), st.session_state
    asked = st.query_params.get("ws")
    if asked is not None and asked not in names:
        st.warning(
            markdown(f"There is no workspace '{asked[:80]}'. It may have been renamed or deleted, so another is shown.")
        )
        st.query_params.clear()
        asked = None
    if asked is None:
        default = PAGES[page][1]
        st.query_params["ws"] = state["suggested"] = asked = default if default in names else next(iter(names), "")
    state["workspace"] = asked

    def switch() -> None:
        state["suggested"] = None
        st.query_params.from_dict({"ws": state["workspace"]})

    with st.sidebar:
        carried = {} if asked == state.get("suggested") else {"ws": asked}
        with st.container(gap="xxsmall"):
            for title, (icon, _) in PAGES.items():
                st.page_link(_script(title), label=title, icon=f":material/{icon}:", query_params=carried)
        st.selectbox("Workspace", names, key="workspace", on_change=switch)
        st.caption(f"Device: {resolve_device()}")
    return asked


def show_page(page: str, title: str, draw: Callable[[str], None]) -> None:
    """``draw`` is given the chosen workspace's name."""
    st.set_page_config(f"{page} · HCEP Explorer", _ICON, "wide", initial_sidebar_state=210)
    if not access.is_loopback(st.get_option("server.address")) and st.runtime.exists():
        os.environ[access.CONFINED] = "1"
    if (destination := st.session_state.pop("destination", None)) and (target := destination.pop("page")) in PAGES:
        st.session_state["suggested"] = None
        st.switch_page(_script(target), query_params={k: str(v) for k, v in destination.items() if v is not None})
    st.html(_STYLE)
    st.subheader(title, anchor=False)
    try:
        with st.container():  # always there, so that a notice does not shift the page's widgets and reset them
            name = _choose_workspace(page)
            if failure := st.session_state.pop("failure", None):
                st.error(failure)
            for job in all_jobs():
                if job.workspace == name or page == "Data":
                    show_job(job)
        draw(name)
    except Exception as error:
        st.error(explain_failure(error))


def show_workspace_page(page: str, title: str, draw: Callable[[Workspace], None]) -> None:
    def open_and_draw(name: str) -> None:
        workspace = read_workspace(name)
        images = f"{workspace.manifest['n_images']:,} images" if workspace.manifest["n_images"] else "no images"
        st.sidebar.caption(
            markdown(
                f"{workspace.manifest['n_classes']:,} classes, {images}; {workspace.backbone or 'backbone unknown'}"
            )
        )
        draw(workspace)

    show_page(page, title, open_and_draw)
