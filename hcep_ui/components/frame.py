"""What surrounds every page: the sidebar, the chosen workspace, running jobs, and errors as messages."""

import uuid
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlencode

import streamlit as st

from hcep_core.tasks.doctor import precision_in_use, resolve_device, unusable_gpu
from hcep_core.tasks.jobs import all_jobs, job_of
from hcep_core.tasks.types import OutdatedViewError, Workspace
from hcep_core.tasks.workspaces import identify_by, is_copy_of_demo, read_workspace, workspace_names
from hcep_ui.components.colleagues import follow_changes, release_card
from hcep_ui.components.job_status import is_own, show_job
from hcep_ui.components.markup import counted, markdown, tag
from hcep_ui.components.refits import note_page, with_classifier
from hcep_ui.components.uploads import last_photos
from hcep_ui.components.visitors import current_visitor, is_unguarded
from hcep_ui.components.widgets import explain_failure, inline_progress, lead, mount, show_notices, ways_on


class Page(NamedTuple):
    icon: str
    workspace: str
    """The bundled one that shows the page best, until the user chooses."""
    lacking: str = ""
    """For a page that needs two classes or more, the words after "there is" if there are fewer."""


PAGES = {
    "Home": Page("home", "imagenet"),
    "Explain": Page("psychology", "imagenet", "no path to explain"),
    "Hierarchy": Page("account_tree", "imagenet", "no tree to show"),
    "Geometry": Page("change_history", "imagenet", "no tree to measure"),
    "Evaluate": Page("leaderboard", "fashion", "nothing to score"),
    "Discover": Page("search", "supermarket"),
    "Intervene": Page("toggle_on", "kitchens", "no prediction to correct"),
    "Review": Page("fact_check", "fashion"),
    "Audit": Page("policy", "tagged", "no answer to audit"),
    "Data": Page("folder_open", "imagenet"),
}
# Streamlit would fetch one of its own icons from the internet.
_ICON = """<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 24 24" fill="#1f83c0" stroke="#1f83c0">
<path d="M5 19 12 5l7 14" fill="none" stroke-width="2"/><circle cx="12" cy="5" r="3.5"/>
<circle cx="19" cy="19" r="3.5"/><circle cx="5" cy="19" r="3.5" fill="white"/></svg>"""
_STYLE = """<style>
[data-testid="stMainBlockContainer"] { padding: 2.6rem 2.2rem 4rem; max-width: 1500px; }
[data-stale="true"] { opacity: 1 !important; }
div:has(> .st-key-notices) { position: sticky; top: 3.7rem; z-index: 99; }
.st-key-notices { backdrop-filter: blur(40px); border-radius: 8px; max-height: 45vh; overflow-y: auto; }
</style>"""
_UNGUARDED = (
    "This server can be reached from the network and has no login, so it shows nothing. "
    "Start it with `hcep app --host ADDRESS`, which prints a token to log in with."
)


def show_page(page: str, title: str, draw: Callable[[str], None]) -> None:
    """Draw a page in its frame. ``draw`` is given the chosen workspace's name."""
    st.set_page_config(f"{page} · HCEP Explorer", _ICON, "wide", initial_sidebar_state=210)
    if is_unguarded():
        st.error(_UNGUARDED)
        return
    identify_by(current_visitor)
    _follow_click_to_another_page()
    if page != "Review":
        release_card()
    note_page(page)
    st.html(_STYLE)
    st.subheader(title, anchor=False)
    try:
        with st.container(key="notices"):  # always there, so that a notice does not shift and reset the widgets
            names = workspace_names()
            _follow_build(names)
            name = _workspace_in_url(page, names)
            _draw_sidebar(name, names)
            _draw_notices(page, name)
        draw(name)
    except OutdatedViewError:
        st.session_state["last page"] = None  # so that it is opened anew
        st.rerun()
    except Exception as error:
        st.error(explain_failure(error))


def show_workspace_page(page: str, title: str, draw: Callable[[Workspace], None], refits: bool = True) -> None:
    """The same with the workspace opened. If it ``refits``, the classifier is first brought up to date."""

    def open_and_draw(name: str) -> None:
        workspace, behind = read_workspace(name), None
        with inline_progress() as progress:
            if refits:
                workspace, behind = with_classifier(workspace, progress)
        _describe_in_sidebar(workspace)
        if PAGES[page].lacking and workspace.manifest["n_classes"] < 2:
            _ask_for_classes(workspace, PAGES[page].lacking)
        else:
            draw(workspace)
        follow_changes(workspace, page, behind)

    show_page(page, title, open_and_draw)


def _describe_in_sidebar(workspace: Workspace) -> None:
    manifest = workspace.manifest
    images = counted(manifest["n_images"], "image") if manifest["n_images"] else "no images"
    classes = f"{manifest['n_classes']:,} classes" if manifest["n_classes"] > 1 else "1 class"
    st.sidebar.caption(markdown(f"{classes}, {images}; {workspace.backbone or 'backbone unknown'}"))
    if is_copy_of_demo(workspace.name):
        st.sidebar.caption("This is your own copy of the demo. Deleting it, under Data, brings the original back.")


def _ask_for_classes(workspace: Workspace, lacking: str) -> None:
    has = "only one class" if workspace.images.is_labelled else "no labels"
    lead(f"This workspace has {has}, so there is {lacking}.")
    ways = {"Discover the groups in it": {"page": "Discover"}}
    if workspace.has_text and not workspace.images.is_labelled:
        ways["Or sort its images by class names"] = {"page": "Review", "view": "unconfirmed"}
    ways_on(ways)


def _workspace_in_url(page: str, names: list[str]) -> str:
    """The workspace that the URL names. If there is no such one, the page's demo is put there."""
    asked = st.query_params.get("ws")
    if asked is not None:
        if asked in names:
            return asked
        message = f"There is no workspace '{asked[:80]}'. It may have been renamed or deleted, so another is shown."
        st.warning(markdown(message))
        st.query_params.clear()
    suggested = PAGES[page].workspace
    if suggested not in names:
        suggested = next(iter(names), "")
    st.query_params["ws"] = suggested
    st.session_state["suggested"] = suggested
    return suggested


def _follow_build(names: list[str]) -> None:
    """Once the workspace that this tab began to build is there, switch to it."""
    name = st.query_params.get("building")
    if name in names and ((job := job_of(name)) is None or job.state == "done"):
        st.session_state["suggested"] = None
        st.query_params.from_dict({"ws": name})


def _switch_workspace() -> None:
    st.session_state["suggested"] = None
    st.query_params.from_dict({"ws": st.session_state["workspace"]})


def _draw_sidebar(name: str, names: list[str]) -> None:
    st.session_state["workspace"] = name
    # A workspace that the user did not choose stays behind, so that the next page can suggest its own.
    carried = {} if name == st.session_state.get("suggested") else {"ws": name}
    if building := st.query_params.get("building"):
        carried["building"] = building
    with st.sidebar:
        with st.container(gap="xxsmall"):
            for title, page in PAGES.items():
                items = carried | (last_photos() if title == "Explain" else {})
                script = "app.py" if title == "Home" else f"pages/{title}.py"
                st.page_link(script, label=title, icon=f":material/{page.icon}:", query_params=items)
        st.selectbox("Workspace", names, key="workspace", on_change=_switch_workspace)
        _draw_device()
        if visitor := current_visitor().name:
            st.html(tag("small", "Logged in as ", tag("a", visitor, href="?account", target="_self")))


def _draw_device() -> None:
    device = resolve_device()
    precision = precision_in_use(device)
    st.caption(f"Device: {device}" + (f", in {precision}" if precision else ""))
    if advice := unusable_gpu():
        st.warning(markdown(advice.problem))
        st.code(advice.command, language=None, wrap_lines=True)


def _follow_click_to_another_page() -> None:
    destination = st.session_state.pop("destination", {})
    target = destination.pop("page", None)
    if target in PAGES:
        st.session_state["suggested"] = None
        parameters = {key: str(value) for key, value in destination.items() if value is not None}
        address = f"./{'' if target == 'Home' else target}?{urlencode(parameters)}"
        mount("leave", "<span></span>", data={"address": address, "click": uuid.uuid4().hex}, key="leave")
        st.stop()


def _draw_notices(page: str, name: str) -> None:
    for job in sorted(all_jobs(), key=is_own, reverse=True):
        if job.workspace in (name, st.query_params.get("building")) or page == "Data":
            show_job(job)
    show_notices()
