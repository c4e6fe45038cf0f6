"""The Review page's lists of problems: wrong labels, outliers, duplicates and weak groups."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.held_out import measure_on
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.labels.predictions import apply_predictions
from hcep_core.tasks.labels.relabel import TableFile
from hcep_core.tasks.review.review import PROBABLY_WRONG, Outlier, Suspect, describe_leakage
from hcep_core.tasks.review.weak_groups import WeakGroupRecord
from hcep_core.tasks.types import SPLITS, TEST, Action, Change, Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.colleagues import take_card
from hcep_ui.components.markup import Send, counted, join, key_button, markdown, percent, tag
from hcep_ui.components.widgets import (
    announce,
    attempt,
    download,
    evenly,
    first_few,
    image_tile,
    lead,
    own_answer,
    panel,
)
from hcep_ui.views.review.queue import Queue, draw_queue, label_caption
from hcep_ui.views.review.session import ReviewSession

_MOST_SETS = 12
_MOST_COPIES = 8
_MOST_GROUPS = 20


def draw_suspects(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "suspects")
    with session.reviewing() as reviewer:
        suspects = reviewer.suspects(workspace)
    n_probable = sum(each["score"] >= PROBABLY_WRONG for each in suspects)
    if len(workspace.tree.leaves) < 2:
        lead("Finding wrong labels needs two classes or more, and this workspace has fewer.")
    elif not suspects:
        lead("No label is left that looks wrong.")
    elif not n_probable:
        lead(f"No label is more likely wrong than right. {counted(len(suspects), 'image')} may be worth a look.")
    else:
        more = f", and {len(suspects) - n_probable:,} more may be." if len(suspects) > n_probable else "."
        lead(tag("b", counted(n_probable, "label"), " is" if n_probable == 1 else " are", " probably wrong"), more)
    reason = partial(_why_suspect, workspace)
    draw_queue(session, Queue("suspects", suspects, reason, lambda suspect: percent(suspect["score"])))


def _why_suspect(workspace: Workspace, suspect: Suspect) -> Markup:
    probability = f"A model that never saw this image finds its label {percent(suspect['score'])} likely to be wrong. "
    tree = workspace.tree
    labels = [suspect["label"], suspect["suggested"]]
    if not set(labels) <= set(tree.classes):
        return join(probability)
    given, suggested = (tree.path(leaf) for leaf in tree.leaves_of(labels))
    shared = [tree.names[node] for node in given if node in suggested]
    where = f"after {' › '.join(shared)}" if shared else "at the first step"
    first, second = (tag("b", tree.names[path[len(shared)]]) for path in (given, suggested))
    return join(probability, f"The two classes' paths diverge {where}: ", first, " or ", second, ".")


def draw_outliers(workspace: Workspace) -> None:
    def figure(outlier: Outlier) -> str:
        return f"{outlier['score']:.1f} times as far"

    def reason(outlier: Outlier) -> str:
        return f"It lies {figure(outlier)} from its nearest images as is usual here."

    session = ReviewSession(workspace, "outliers")
    with session.reviewing() as reviewer:
        outliers = reviewer.outliers(workspace)
    if outliers:
        verb = " is" if len(outliers) == 1 else " are"
        subject = tag("b", counted(len(outliers), "image"))
        lead(subject, verb, " far from all the others. That may be a fault, or just rare.")
    else:
        lead("No image is left that lies far from all the others.")
    draw_queue(session, Queue("outliers", outliers, reason, figure, Action.USUAL))


def draw_duplicates(workspace: Workspace) -> None:
    session = ReviewSession(workspace, "duplicates")
    with session.reviewing() as reviewer:
        sets = reviewer.duplicates(workspace)
    set_of = {row: rows for rows in sets for row in rows}
    agreeing = [rows for rows in sets if not reviewer.has_two_labels(rows)]
    images = workspace.images

    def keep_only(sent: Send) -> None:
        if rows := set_of.get(sent["row"]):
            session.drop([row for row in rows if row != sent["row"]], [sent["row"]])

    def keep_all(sent: Send) -> None:
        if rows := set_of.get(sent["row"]):
            session.decide(f"Kept all of {len(rows)} copies", [Change(row, Action.DISTINCT) for row in rows])

    def keep_one_of_each(sent: Send) -> None:
        kept = [min(rows, key=lambda row: (images.labels[row] < 0, images.split[row] == TEST)) for rows in agreeing]
        session.drop(sorted({row for rows in agreeing for row in rows} - set(kept)), kept)

    if sets:
        leaking = f"{sum(map(reviewer.leaks, sets)) or 'none'} of them with images in both training and test"
        lead(tag("b", counted(len(sets), "set")), f" of copies or near-copies, {leaking}.")
    else:
        lead("No duplicates are left.")
    content = [tag("p", describe_leakage(reviewer.leakage))] if session.is_review_current and reviewer.leakage else []
    if len(agreeing) > 1:
        button = tag("button.plain", f"Keep one of each of {len(agreeing):,} sets", send={"do": "each"})
        hint = tag("span.quiet", "It keeps a training image if there is one, and leaves sets with two labels to you.")
        content.append(tag(".wrap.controls", button, hint))
    shown = _own_set_first(workspace, sets)
    cards = first_few(".sets", shown, lambda rows: _copies_card(session, rows, rows is shown[0]), "sets", _MOST_SETS)
    session.panel("duplicates", content, session.status(), cards, only=keep_only, all=keep_all, each=keep_one_of_each)
    if sets:
        download("CSV", "duplicates.csv", partial(_duplicates_table, workspace, sets))


def _own_set_first(workspace: Workspace, sets: list[list[int]]) -> list[list[int]]:
    """The keys act on the first set, so each person has another there, and does not see their colleagues'."""
    if not sets:
        return []
    by_row = {rows[0]: rows for rows in sets}
    own, taken = take_card(workspace.name, list(by_row))
    return [by_row[own], *(rows for row, rows in by_row.items() if row != own and row not in taken)]


def _copies_card(session: ReviewSession, rows: list[int], has_keys: bool) -> Markup:
    def button(label: str, action: str, row: int, key: str) -> Markup:
        return key_button(label, key if has_keys else None, {"do": action, "row": row}, "link")

    images = session.workspace.images
    tiles = []
    for number, row in enumerate(rows[:_MOST_COPIES], 1):
        split = tag(".quiet", SPLITS[images.split[row]]) if images.split[row] >= 0 else None
        only = button("Keep only this", "only", row, str(number))
        tiles.append(image_tile(images, row, 116, label_caption(session.workspace, row), split, only))
    reason = f"{len(rows)} images look the same"
    if session.reviewer.leaks(rows):
        reason += ", in both training and test"
    if session.reviewer.has_two_labels(rows):
        reason += ", with different labels"
    return tag(".card", tag("p", reason, ". ", button("Keep all", "all", rows[0], "k")), tag(".gallery", tiles))


def _duplicates_table(workspace: Workspace, sets: list[list[int]]) -> list[dict[str, object]]:
    return [
        {"set": number, "row": row, "file": workspace.images.file(row), "label": workspace.labelling.texts[row]}
        for number, rows in enumerate(sets, 1)
        for row in rows
    ]


def draw_weak_groups(workspace: Workspace) -> None:
    with ReviewSession(workspace, "weak groups").reviewing() as reviewer:
        groups = reviewer.weak_groups
    errors = reviewer.trusted_errors
    is_own_model = reviewer.answers == "prediction"
    if groups:
        worst = groups[0]
        extent = "as a whole" if worst["is_whole_class"] else f"a part of {class_name(workspace, worst['label'])}"
        model = "Your model" if is_own_model else "The classifier"
        lead(f"{model} does worst on ", tag("b", worst["name"]), f", {extent}.")
    else:
        reason = " The errors are not concentrated in any class, or part of one." if len(errors.rows) else ""
        lead(tag("b", "No group stands out."), reason)
    if len(errors.rows):
        whose = "your model" if is_own_model else "a classifier that never saw the image"
        count = f"{errors.wrong.sum():,} of {len(errors.rows):,}"
        st.caption(f"The answers are those of {whose}. {count} differ from the label.")
    for note in errors.notes:
        st.caption(markdown(note))
    panel("weak-groups", (_group_card(workspace, group, is_own_model) for group in groups[:_MOST_GROUPS]))
    if groups:
        download("Their images, as CSV", "weak-groups.csv", partial(_groups_table, workspace, groups))
    with st.expander("Use your own model's answers", expanded=not is_own_model and not groups):
        label = "A table with the columns file (or row) and prediction. It is kept, and can be undone under History."
        st.file_uploader(label, key="predictions", on_change=attempt, args=(_take_predictions, workspace.name))


def _group_card(workspace: Workspace, group: WeakGroupRecord, is_own_model: bool) -> Markup:
    low, high = group["interval"]
    measure = "accuracy" if is_own_model else measure_on(workspace, np.array(group["rows"]))
    right = sorted(set(group["rows"]) - set(group["wrong"]))
    rest = "the other classes" if group["is_whole_class"] else f"the rest of {class_name(workspace, group['label'])}"
    figures = join(
        f"{len(group['wrong']):,} of {counted(len(group['rows']), 'image')} wrong: {measure} ",
        tag("b", f"{group['accuracy']:.0%}"),
        f" (95% interval {low:.0%} to {high:.0%}), against {group['others_accuracy']:.0%} on ",
        f"{rest} ({counted(group['n_others'], 'image')}).",
    )

    def tile(row: int) -> Markup:
        return image_tile(workspace.images, row, 84, own_answer(workspace, row), send={"page": "Explain", "row": row})

    galleries = [
        tag("div", tag("p.quiet", title), tag(".gallery", map(tile, evenly(rows, most))))
        for title, rows, most in (("Wrong", group["wrong"], 7), ("Right", right, 4))
        if rows
    ]
    return tag(".card.spaced", tag("h4", group["name"]), tag("p", figures), tag(".compared", galleries))


def _groups_table(workspace: Workspace, groups: list[WeakGroupRecord]) -> list[dict[str, object]]:
    wrong = {row for group in groups for row in group["wrong"]}
    file = workspace.images.file
    return [
        {"group": group["name"], "row": row, "file": file(row), "label": group["label"], "wrong": row in wrong}
        for group in groups
        for row in group["rows"]
    ]


def _take_predictions(name: str) -> None:
    if file := st.session_state["predictions"]:
        announce(*apply_predictions(read_workspace(name), TableFile(file.name, file.getvalue())))
