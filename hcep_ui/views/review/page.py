"""The Review page, and its log of label edits."""

from functools import partial

import streamlit as st

from hcep_core.datasets.labels import DROP
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.tasks.labels.history import StepRecord, set_undone, steps_of
from hcep_core.tasks.labels.relabel import apply_table
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.markup import Send, counted, markdown, table, tag
from hcep_ui.components.widgets import announce, attempt, download, lead, navigate, number_in_url, panel, views
from hcep_ui.views.review import duplicates, finding, weak_groups
from hcep_ui.views.review.lists import draw_outliers, draw_suspects, draw_unconfirmed

# MERGED The Review page: the log of label edits, and applying a table of them.
_PAGE = 100


def draw_history(workspace: Workspace) -> None:
    def clicked(sent: Send) -> None:
        if "step" in sent:
            set_undone(workspace.name, int(sent["step"]), bool(sent["undone"]))
        else:
            navigate(sent)

    steps = steps_of(workspace)
    n_in_force = sum(not step["undone"] for step in steps)
    lead(
        f"{counted(n_in_force, 'edit')} in force. " if n_in_force else "No edit is in force. ",
        "Your own files are never changed.",
    )
    if count := workspace.log.n_waiting:
        st.info(f"Edited images that are not in the source now: {count:,}. Their edits return if they do.")
    if warnings := st.session_state.pop("table warnings", None):
        st.warning("\n\n".join(map(markdown, warnings)))
    left, right = st.columns([1.6, 1], gap="large")
    with left:
        start = number_in_url("from", len(steps)) or 0
        shown = steps[::-1][start : start + _PAGE]
        more = tag("button.link", "Older →", send={"from": start + _PAGE}) if start + _PAGE < len(steps) else None
        take = tag("p", tag("button.link", "Take the labels away →", send={"page": "Data", "view": "take-away"}))
        panel("history", table([_row(step) for step in shown]), more, take, on_click=clicked)
        if steps:
            download("CSV", "history.csv", lambda: steps)
    with right, st.form("relabel", clear_on_submit=False):
        st.file_uploader(f"A table of file (or row) and label. The label {DROP} leaves an image out.", key="table")
        st.checkbox("Allow new classes, even if they could be misspellings", key="new classes")
        st.checkbox("Rows that repeat the machine's label confirm it", key="confirm")
        st.checkbox("Overwrite: my edits overrule decisions made since the export", key="overwrite")
        st.form_submit_button("Apply the table", on_click=attempt, args=(_apply, workspace.name))


def _row(step: StepRecord) -> dict[str, object]:
    send = {"step": step["step"], "undone": not step["undone"]}
    return {
        "step": step["step"],
        "edit": tag("s" if step["undone"] else "span", step["title"]),
        "images": f"{step['n_images']:,}",
        "": tag("button.link", "Redo" if step["undone"] else "Undo", send=send),
    }


def _apply(name: str) -> None:
    state = st.session_state
    if not state["table"]:
        raise HcepError("There is no table yet. Upload one first.")
    file = state["table"]
    result = apply_table(
        read_workspace(name),
        file.getvalue(),
        file.name,
        state["new classes"],
        state["confirm"],
        overwrite=state["overwrite"],
    )
    confirmed = f" Confirmed: {result['confirmed']:,}." if result["confirmed"] else ""
    new = f" New classes: {name_some(result['new_classes'])}." if result["new_classes"] else ""
    announce(f"Labels changed: {result['changed']:,}.{confirmed}{new}")
    state["table warnings"] = result["warnings"]


# MERGED The Review page.
def draw(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("There is nothing to review, as this workspace has only class names.")
        panel("elsewhere", tag("button.chip.link", "Add images to it", send={"page": "Data", "view": "add-images"}))
        return
    shown = {
        "Wrong labels": draw_suspects,
        "Duplicates": duplicates.draw,
        "Outliers": draw_outliers,
        "Weak groups": weak_groups.draw,
        "Unconfirmed": draw_unconfirmed,
        "Find": finding.draw,
        "History": draw_history,
    }
    first = "wrong-labels" if workspace.images.is_labelled else "unconfirmed"
    views({label: partial(view, workspace) for label, view in shown.items()}, first)
