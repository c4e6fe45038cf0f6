"""The Review page: images that have no label, or only the machine's."""

from collections import Counter

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.store.label_log import Action, Change
from hcep_core.store.labelling import By
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.background import start_job
from hcep_core.tasks.reviewing.reviewer import Pending
from hcep_ui.components.actions import attempt
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import Send, counted, join, percent, tag
from hcep_ui.components.widgets import choice, download, gallery, lead, panel
from hcep_ui.views.review import labelling
from hcep_ui.views.review.labelling import name_of
from hcep_ui.views.review.queue import Queue, class_examples, draw_queue
from hcep_ui.views.review.sitting import Sitting

_MOST_PICTURES = 40


def draw(workspace: Workspace) -> None:
    now = workspace.labelling
    n_machine = int(np.count_nonzero(now.by == By.MACHINE))
    n_none = int(np.count_nonzero((now.by == By.NOBODY) & ~now.dropped))
    sitting = Sitting(workspace, "unconfirmed")
    lead(_sentence(n_machine, n_none))
    if n_none and len(workspace.tree.leaves) < 2:
        find = tag("button.chip.link", "Find some by a phrase or example, and label them", send={"view": "find"})
        discover = tag("button.chip.link", "Discover the groups in them", send={"page": "Discover"})
        hint = tag("p.quiet", "Once there are two classes, the others get a predicted one.")
        panel("ways", tag(".wrap", None if workspace.images.is_labelled else discover, find), hint)
    ways = {"image": "Least sure first", "class": "A class at a time"}
    if n_machine and choice("Order", ways, "by") == "class":
        _draw_class(sitting)
    else:
        _draw_least_sure(sitting)
    if ((now.beneath == "") & ~now.dropped).any() and workspace.has_text:
        _offer_sorting(workspace)


def _sentence(n_machine: int, n_none: int) -> Markup:
    kinds = []
    if n_machine:
        kinds.append(join(tag("b", counted(n_machine, "image")), " with only the machine's label"))
    if n_none:
        kinds.append(join(tag("b", counted(n_none, "image")), " with no label"))
    if not kinds:
        return join("Every image has a label from its source or from a person.")
    return join("Waiting for a person: ", Markup(", and ").join(kinds), ".")


def _draw_least_sure(sitting: Sitting) -> None:
    workspace = sitting.workspace
    unsure = {each["row"]: each for each in sitting.pending(Pending.unsure)}

    def reason(row: int) -> Markup:
        each = unsure[row]
        said = join(
            "The classifier says ",
            tag("b", name_of(workspace, each["suggested"])),
            f" ({percent(each['confidence'])}). ",
        )
        return join(
            said,
            f"The machine's label is {name_of(workspace, each['label'])}." if each["label"] else "It has no label.",
        )

    def beside(row: int) -> Markup:
        label = unsure[row]["label"]
        suggested = unsure[row]["suggested"]
        own = class_examples(workspace, "Its label:", label, row) if label and label != suggested else None
        return join(own, class_examples(workspace, "It looks like:", suggested, row))

    def caption(row: int) -> Markup:
        return join(
            tag(".link", "→ ", name_of(workspace, unsure[row]["suggested"])),
            tag(".quiet", percent(unsure[row]["confidence"])),
        )

    suggested = {row: each["suggested"] for row, each in unsure.items()}
    draw_queue(sitting, Queue(list(unsure), suggested, reason, beside, caption, Action.CHECK))
    if unsure:
        download("CSV", "unconfirmed.csv", lambda: list(unsure.values()))


def _draw_class(sitting: Sitting) -> None:
    workspace = sitting.workspace
    now = workspace.labelling
    counts = Counter(now.texts[now.by == By.MACHINE])
    options = {label: f"{name_of(workspace, label)} ({counts[label]:,})" for label in sorted(counts)}
    label = choice("Class", options, "class", menu=True, width=420)
    rows = np.flatnonzero((now.by == By.MACHINE) & (now.texts == label)).tolist()

    def clicked(sent: Send) -> None:
        if sent.get("do") == "confirm":
            title = f"Confirmed {counted(len(rows), 'image')} as {name_of(workspace, label)}"
            sitting.decide(title, [Change(row, Action.LABEL, label) for row in rows])
        elif sent.get("do") == "label":
            labelling.give_label(sitting, rows, str(sent["label"]), Action.LABEL)
        else:
            sitting.handle(sent)

    shown = rows[:: (len(rows) - 1) // _MOST_PICTURES + 1]
    confirm = tag("button.action", f"Confirm all {len(rows):,}", send={"do": "confirm"})
    move = labelling.class_field(workspace, f"Label all {len(rows):,} so", {"do": "label"})
    sample = tag("p.quiet", f"{len(shown)} of them, evenly picked.") if len(shown) < len(rows) else None
    pictures = gallery(workspace.images, shown, 92)
    panel(
        "class",
        tag(".wrap.controls", confirm, move),
        sitting.status(is_ranked=False),
        sample,
        pictures,
        on_click=clicked,
    )


def _offer_sorting(workspace: Workspace) -> None:
    def start() -> None:
        start_job(workspace.name, "sort", names=[st.session_state["names to sort by"]])

    with (
        st.expander("Sort them by class names", expanded=not workspace.images.is_labelled),
        st.form("sort", border=False),
    ):
        label = "One name a line. Indent lines to group them. Each image without a label of yours gets the best fit."
        st.text_area(label, key="names to sort by", placeholder="cat\ndog\nbicycle")
        st.form_submit_button("Sort", type="primary", disabled=is_busy(workspace.name), on_click=attempt, args=(start,))
