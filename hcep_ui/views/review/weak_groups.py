"""The Review page: groups of images on which a model fails."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.held_out import measure_on
from hcep_core.tasks.labels.relabel import apply_predictions
from hcep_core.tasks.review.weak_groups import WeakGroupRecord
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.markup import counted, join, markdown, tag
from hcep_ui.components.widgets import announce, attempt, download, gallery, lead, panel
from hcep_ui.views.review.queue import name_of
from hcep_ui.views.review.session import ReviewSession

_MOST_GROUPS = 20


def draw(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "weak groups")
    reviewer = session.reviewer
    with session.showing_progress():
        groups = reviewer.weak_groups
    errors = reviewer.errors
    is_users = reviewer.answers == "prediction"
    whose = "your model" if is_users else "a classifier that never saw the image"
    if groups:
        worst = groups[0]
        lead(
            f"{'Your model' if is_users else 'The classifier'} does worst on ",
            tag("b", worst["name"]),
            ", as a whole." if worst["is_whole_class"] else f", a part of {name_of(workspace, worst['label'])}.",
        )
    else:
        lead(
            tag("b", "No group stands out."),
            " The errors are not bunched in any class, or part of one." if len(errors.rows) else "",
        )
    if len(errors.rows):
        st.caption(
            f"The answers are those of {whose}. {errors.wrong.sum():,} of {len(errors.rows):,} differ from the label."
        )
    for note in errors.notes:
        st.caption(markdown(note))
    panel("weak-groups", (_card(workspace, group, is_users) for group in groups[:_MOST_GROUPS]))
    if groups:
        download("Their images, as CSV", "weak-groups.csv", lambda: _table(workspace, groups))
    with st.expander("Use your own model's answers", expanded=not is_users and not groups):
        label = "A table with the columns file (or row) and prediction. It is kept, and can be undone under History."
        st.file_uploader(label, key="predictions", on_change=attempt, args=(_take_predictions, workspace.name))


def _take_predictions(name: str) -> None:
    if file := st.session_state["predictions"]:
        announce(" ".join(apply_predictions(read_workspace(name), file.getvalue(), file.name)))


def _card(workspace: Workspace, group: WeakGroupRecord, is_users: bool) -> Markup:
    low, high = group["interval"]
    measure = "accuracy" if is_users else measure_on(workspace, np.array(group["rows"]))
    wrong = set(group["wrong"])
    right = [row for row in group["rows"] if row not in wrong]
    rest = "other classes" if group["is_whole_class"] else name_of(workspace, group["label"])
    figures = join(
        f"{len(wrong):,} of {counted(len(group['rows']), 'image')} wrong: {measure} ",
        tag("b", f"{group['accuracy']:.0%}"),
        f" (95% interval {low:.0%} to {high:.0%}), against {group['others_accuracy']:.0%} on the other ",
        f"{group['n_others']:,} of {rest}.",
    )
    galleries = [
        tag("div", tag("p.quiet", title), gallery(workspace.images, rows[:: len(rows) // most + 1], 84))
        for title, rows, most in (("Wrong", group["wrong"], 7), ("Right", right, 4))
        if rows
    ]
    return tag(".card.spaced", tag("h4", group["name"]), tag("p", figures), tag(".compared", galleries))


def _table(workspace: Workspace, groups: list[WeakGroupRecord]) -> list[dict[str, object]]:
    table = []
    for group in groups:
        wrong = set(group["wrong"])
        for row in group["rows"]:
            file = workspace.images.file(row)
            table.append(
                {"group": group["name"], "row": row, "file": file, "label": group["label"], "wrong": row in wrong}
            )
    return table
