"""The Review page: its views, and the history of label edits."""

from functools import partial

import streamlit as st

from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.tasks.labels.history import StepRecord, set_undone, steps_of
from hcep_core.tasks.labels.relabel import DROP, TableFile, apply_labels
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.markup import Send, counted, table, tag
from hcep_ui.components.widgets import announce, attempt, download, lead, navigate, one_page, panel, views, ways_on
from hcep_ui.views.review.labelling import draw_search, draw_unconfirmed
from hcep_ui.views.review.map import draw_map
from hcep_ui.views.review.problems import draw_duplicates, draw_outliers, draw_suspects, draw_weak_groups

_STEPS_A_PAGE = 100


def draw(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("There is nothing to review, as this workspace has only class names.")
        ways_on({"Add images to it": {"page": "Data", "view": "add-images"}})
        return
    shown = {
        "Wrong labels": draw_suspects,
        "Duplicates": draw_duplicates,
        "Outliers": draw_outliers,
        "Weak groups": draw_weak_groups,
        "Unconfirmed": draw_unconfirmed,
        "Map": draw_map,
        "Find": draw_search,
        "History": _draw_history,
    }
    first = "wrong-labels" if workspace.images.is_labelled else "unconfirmed"
    views({label: partial(view, workspace) for label, view in shown.items()}, first)


def _draw_history(workspace: Workspace) -> None:
    def clicked(sent: Send) -> None:
        if "step" in sent:
            set_undone(workspace.name, int(sent["step"]), bool(sent["undone"]))
        else:
            navigate(sent)

    steps = steps_of(workspace)
    n_in_force = sum(not step["undone"] for step in steps)
    in_force = f"{counted(n_in_force, 'edit')} in force. " if n_in_force else "No edit is in force. "
    lead(in_force, "Your own files are never changed.")
    if count := workspace.log.n_waiting:
        st.info(f"Edited images that are not in the source now: {count:,}. Their edits return if they do.")

    left, right = st.columns([1.6, 1], gap="large")
    with left:
        shown, older = one_page(steps[::-1], _STEPS_A_PAGE)
        export = tag("p", tag("button.link", "Download the labels →", send={"page": "Data", "view": "take-away"}))
        panel("history", table([_table_row(step) for step in shown]), older, export, on_click=clicked)
        if steps:
            download("CSV", "history.csv", lambda: steps)
    with right, st.form("relabel"):
        label = f"A table with the columns file (or row) and label. The label {DROP} leaves an image out."
        st.file_uploader(label, key="table")
        st.checkbox("Allow new classes, even if they could be misspellings", key="new classes")
        st.checkbox("Rows that repeat a machine label confirm it", key="confirm")
        st.checkbox("Overwrite: my edits overrule decisions made since the export", key="overwrite")
        st.form_submit_button("Apply the table", on_click=attempt, args=(_apply_table, workspace.name))


def _table_row(step: StepRecord) -> dict[str, object]:
    send = {"step": step["step"], "undone": not step["undone"]}
    return {
        "step": step["step"],
        "edit": tag("s" if step["undone"] else "span", step["title"]),
        "by": step["author"] + (f", undone by {step['undone_by']}" if step["undone_by"] else ""),
        "images": f"{step['n_images']:,}",
        "": tag("button.link", "Redo" if step["undone"] else "Undo", send=send),
    }


def _apply_table(name: str) -> None:
    state = st.session_state
    if not state["table"]:
        raise HcepError("There is no table yet. Upload one first.")
    file = TableFile(state["table"].name, state["table"].getvalue())
    result = apply_labels(read_workspace(name), file, state["new classes"], state["confirm"], state["overwrite"])
    confirmed = f" Confirmed: {result['confirmed']:,}." if result["confirmed"] else ""
    new = f" New classes: {name_some(result['new_classes'])}." if result["new_classes"] else ""
    announce(f"Labels changed: {result['changed']:,}.{confirmed}{new}")
    announce(*result["warnings"], kind="warning")
