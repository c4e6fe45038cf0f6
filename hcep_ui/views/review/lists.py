"""The Review page: suspect labels, outliers, and images whose label is unconfirmed."""

from collections import Counter

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.review.suspects import PROBABLY_WRONG
from hcep_core.tasks.jobs import start_job
from hcep_core.tasks.review.review import Pending, Suspect
from hcep_core.tasks.types import Action, Change, LabelledBy, Workspace
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.markup import Send, counted, join, percent, tag
from hcep_ui.components.widgets import attempt, choice, download, gallery, lead, panel
from hcep_ui.views.review.queue import (
    N_EXAMPLES,
    Queue,
    class_examples,
    class_field,
    draw_queue,
    give_label,
    label_caption,
    name_of,
)
from hcep_ui.views.review.session import ReviewSession


# MERGED The Review page: labels that look wrong.
def draw_suspects(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "suspects")
    suspects = {each["row"]: each for each in session.pending(Pending.suspects)}

    def beside(row: int) -> Markup:
        given = class_examples(workspace, "Its label:", suspects[row]["label"], row)
        return join(given, class_examples(workspace, "It looks like:", suspects[row]["suggested"], row))

    def caption(row: int) -> Markup:
        each = suspects[row]
        chance = tag(".quiet", percent(each["score"]))
        return join(
            name_of(workspace, each["label"]), tag(".link", "→ ", name_of(workspace, each["suggested"])), chance
        )

    lead(_suspects_sentence(workspace, list(suspects.values())))
    suggested = {row: each["suggested"] for row, each in suspects.items()}
    queue = Queue(
        list(suspects), suggested, lambda row: _reason(workspace, suspects[row]), beside, caption, Action.CHECK
    )
    draw_queue(session, queue)
    if suspects:
        download("CSV", "suspects.csv", lambda: list(suspects.values()))


def _suspects_sentence(workspace: Workspace, suspects: list[Suspect]) -> Markup:
    if len(workspace.tree.leaves) < 2:
        return join("A label can look wrong only beside another, and this workspace has fewer than two.")
    if not suspects:
        return join("No label is left that looks wrong.")
    n_likely = sum(each["score"] >= PROBABLY_WRONG for each in suspects)
    if not n_likely:
        return join(f"No label is likelier wrong than right. {counted(len(suspects), 'image')} may be worth a look.")
    likely = tag("b", counted(n_likely, "label"), " is" if n_likely == 1 else " are", " probably wrong")
    more = f", and {len(suspects) - n_likely:,} more may be." if len(suspects) > n_likely else "."
    return join(likely, more)


def _reason(workspace: Workspace, suspect: Suspect) -> Markup:
    chance = f"The chance that its label is wrong is {percent(suspect['score'])}, by a model that never saw it. "
    tree = workspace.tree
    if not {suspect["label"], suspect["suggested"]} <= set(tree.classes):
        return join(chance)
    given, other = (tree.path(leaf) for leaf in tree.leaves_of([suspect["label"], suspect["suggested"]]))
    shared = [tree.names[node] for node in given if node in other]
    where = f"after {' › '.join(shared)}" if shared else "at the first step"
    sides = [tag("b", tree.names[path[len(shared)]]) for path in (given, other)]
    return join(chance, f"The paths part {where}: ", sides[0], " or ", sides[1], ".")


# MERGED The Review page: images that are like no others.
def draw_outliers(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "outliers")
    earlier = session.reviewer.workspace.labelling.texts
    texts = workspace.labelling.texts
    outliers = [each for each in session.pending(Pending.outliers) if texts[each["row"]] == earlier[each["row"]]]
    scores = {each["row"]: each["score"] for each in outliers}

    def reason(row: int) -> str:
        return f"It lies {scores[row]:.1f} times as far from its nearest images as is usual here."

    def beside(row: int) -> Markup:
        nearest = gallery(workspace.images, session.reviewer.nearest_to(row, N_EXAMPLES), 84)
        own = class_examples(workspace, "Its label:", texts[row], row) if texts[row] else None
        return join(own, tag("div", tag("p.quiet", "Its nearest images"), nearest))

    def caption(row: int) -> Markup:
        return join(label_caption(workspace, row), tag(".quiet", f"{scores[row]:.1f} times as far"))

    if outliers:
        verb = " is" if len(outliers) == 1 else " are"
        lead(
            tag("b", counted(len(outliers), "image")),
            verb,
            " far from all the others. That may be a fault, or just rare.",
        )
    else:
        lead("No image is left that lies far from all the others.")
    draw_queue(session, Queue(list(scores), {}, reason, beside, caption, Action.USUAL))
    if outliers:
        download("CSV", "outliers.csv", lambda: outliers)


# MERGED The Review page: images that have no label, or only the machine's.
_MOST_PICTURES = 40


def draw_unconfirmed(workspace: Workspace) -> None:
    now = workspace.labelling
    n_machine = int(np.count_nonzero(now.by == LabelledBy.MACHINE))
    n_none = int(np.count_nonzero((now.by == LabelledBy.NOBODY) & ~now.dropped))
    session = ReviewSession(workspace, "unconfirmed")
    lead(_sentence(n_machine, n_none))
    if n_none and len(workspace.tree.leaves) < 2:
        find = tag("button.chip.link", "Find some by a phrase or example, and label them", send={"view": "find"})
        discover = tag("button.chip.link", "Discover the groups in them", send={"page": "Discover"})
        hint = tag("p.quiet", "Once there are two classes, the others get a predicted one.")
        panel("ways", tag(".wrap", None if workspace.images.is_labelled else discover, find), hint)
    ways = {"image": "Least sure first", "class": "A class at a time"}
    if n_machine and choice("Order", ways, "by") == "class":
        _draw_class(session)
    else:
        _draw_least_sure(session)
    if ((now.given == "") & ~now.dropped).any() and workspace.has_text:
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


def _draw_least_sure(session: ReviewSession) -> None:
    workspace = session.workspace
    unsure = {each["row"]: each for each in session.pending(Pending.unsure)}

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
    draw_queue(session, Queue(list(unsure), suggested, reason, beside, caption, Action.CHECK))
    if unsure:
        download("CSV", "unconfirmed.csv", lambda: list(unsure.values()))


def _draw_class(session: ReviewSession) -> None:
    workspace = session.workspace
    now = workspace.labelling
    counts = Counter(now.texts[now.by == LabelledBy.MACHINE])
    options = {label: f"{name_of(workspace, label)} ({counts[label]:,})" for label in sorted(counts)}
    label = choice("Class", options, "class", menu=True, width=420)
    rows = np.flatnonzero((now.by == LabelledBy.MACHINE) & (now.texts == label)).tolist()

    def clicked(sent: Send) -> None:
        if sent.get("do") == "confirm":
            title = f"Confirmed {counted(len(rows), 'image')} as {name_of(workspace, label)}"
            session.decide(title, [Change(row, Action.LABEL, label) for row in rows])
        elif sent.get("do") == "label":
            give_label(session, rows, str(sent["label"]), Action.LABEL)
        else:
            session.handle(sent)

    shown = rows[:: (len(rows) - 1) // _MOST_PICTURES + 1]
    confirm = tag("button.action", f"Confirm all {len(rows):,}", send={"do": "confirm"})
    move = class_field(workspace, f"Label all {len(rows):,} so", {"do": "label"})
    sample = tag("p.quiet", f"{len(shown)} of them, evenly picked.") if len(shown) < len(rows) else None
    pictures = gallery(workspace.images, shown, 92)
    panel(
        "class",
        tag(".wrap.controls", confirm, move),
        session.status(is_ranked=False),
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
