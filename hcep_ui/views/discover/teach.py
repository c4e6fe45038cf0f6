"""The Discover page's view for teaching: starting a concept, answering a grid of pictures, and what it has learnt."""

from collections.abc import Collection, Sequence

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.overlays import outlined_crop
from hcep_core.tasks.discover.data import splittable
from hcep_core.tasks.discover.runs import can_open_concepts
from hcep_core.tasks.discover.taught import rename_taught
from hcep_core.tasks.parts import edited_parts
from hcep_core.tasks.photos import stored_photo
from hcep_core.tasks.teach import Teacher, being_taught, forget_concept, teach_concept, teacher_of
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import read_workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.maps import painted_photo, patches_for
from hcep_ui.components.markup import Send, counted, join, key_button, picture, tag
from hcep_ui.components.widgets import announce, attempt, choice, inline_progress, lead, navigate, number_in_url, panel

_VIEWS = {"kinds": "Kinds of image", "parts": "Parts of images", "teach": "Teach a concept"}
_KEYS = "1234567890"
_QUESTION_PIXELS = 160
_TO_START_FROM = 24
_EXAMPLES = 8


def choose_view(default: str = "kinds") -> str:
    return choice("View", _VIEWS, "view", default=default, resets=("taught", "row", "at", "to", "rows"))


def open_teaching(id: str) -> Send:
    return {"view": "teach", "taught": id, "concept": None, "row": None, "at": None, "to": None, "rows": None}


def draw_teaching(workspace: Workspace) -> None:
    id = st.query_params.get("taught", "")
    if teacher := teacher_of(workspace, id):
        _draw_concept(workspace, teacher, id)
    else:
        _draw_start(workspace)


def _ticks(workspace: Workspace, rows: Sequence[int], ticked: Collection[int], size: int, keys: str = "") -> Markup:
    """Pictures to tick, by a click or by their ``keys``. A button that says what to `do` reports them as ``rows``."""
    images = workspace.images
    tiles = []
    for number, row in enumerate(rows):
        key = keys[number : number + 1] or None
        box = tag(
            "input", type="checkbox", value=row, checked="" if row in ticked else None, aria_label=images.file(row)
        )
        shown = picture(images.thumbnail(row), size, images.file(row))
        tiles.append(
            tag("label.tile.whole", box, shown, key and tag("kbd", key), data_key=key, style=f"--size:{size}px")
        )
    return tag(".gallery", tiles)


# Starting


def _draw_start(workspace: Workspace) -> None:
    lead("Name a thing that you care about, and say which pictures have it. Twenty answers are a good start.")
    if taught := being_taught(workspace):
        chips = (tag("button.chip", own.path, send=open_teaching(id)) for id, own in taught.items())
        panel("taught", tag(".wrap", tag("span.quiet", "Go on with:"), chips))
    first, second, third = st.columns(3)
    first.text_input("Its name", key="teach name", placeholder="vacuole")
    second.text_input("A phrase for it, if you like", key="teach phrase", disabled=not workspace.has_text)
    third.selectbox("Only under", splittable(workspace), None, key="teach under", placeholder="Anywhere")

    row = number_in_url("row", len(workspace.images))
    if row is None:
        _offer_pictures(workspace)
    else:
        _offer_box(workspace, row)


def _start(workspace: Workspace, yes: Sequence[int], box: Sequence[float] = ()) -> None:
    state = st.session_state
    phrase = state["teach phrase"].strip() or None
    with inline_progress() as progress:
        path = teach_concept(
            workspace.name,
            state["teach name"] or phrase or "",
            yes=yes,
            phrase=phrase,
            box=box,
            under=state["teach under"],
            progress=progress,
        )["path"]
    latest = read_workspace(workspace.name)
    teachers = {id: teacher_of(latest, id) for id in being_taught(latest)}
    navigate(open_teaching(next(id for id, own in teachers.items() if own and own.path == path)))


def _offer_pictures(workspace: Workspace) -> None:
    """Those that another page has selected, ticked already, or else some at random."""
    texts = st.query_params.get("rows", "").split("-")
    chosen = [int(text) for text in texts if text.isdecimal() and len(text) < 12 and int(text) < len(workspace.images)]
    seed = number_in_url("from", 10**6) or 0
    rows = chosen or np.random.default_rng(seed).permutation(len(workspace.images))[:_TO_START_FROM].tolist()

    def clicked(sent: Send) -> None:
        ticked = [int(row) for row in sent.get("rows") or []]
        if sent.get("do") == "start":
            _start(workspace, ticked)
        else:
            navigate({"row": (ticked or rows)[0]} if sent.get("do") == "box" else sent)

    buttons = (
        tag("button.action", "Start", send={"do": "start"}),
        tag("button.plain", "Draw a box on the first ticked", send={"do": "box"}) if edited_parts(workspace) else None,
        tag("button.link", "Other pictures", send={"from": seed + 1, "rows": None}),
    )
    hint = tag("p", "Tick any pictures that have it. With a phrase, you need tick none.")
    panel("start", hint, tag(".wrap.controls", buttons), _ticks(workspace, rows, chosen, 104), on_click=clicked)


def _offer_box(workspace: Workspace, row: int) -> None:
    """Two clicks give opposite corners."""
    photo = stored_photo(workspace, row)
    patches = patches_for(workspace, photo)
    if patches is None:
        panel("box", tag("p", "This picture has no patches. ", tag("button.link", "Back", send={"row": None})))
        return
    shape = patches.weights.shape
    cells = [cell for key in ("at", "to") if (cell := number_in_url(key, patches.weights.size)) is not None]
    inside = np.full(shape, -1)
    box: list[float] = []
    if cells:
        rows, columns = np.unravel_index(cells, shape)
        inside[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = 0
        box = np.divide([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], shape[::-1] * 2).tolist()

    def clicked(sent: Send) -> None:
        if "start" in sent:
            _start(workspace, [row], box)
        elif "at" in sent:
            navigate({"to": sent["at"]} if len(cells) == 1 else {"at": sent["at"], "to": None})
        else:
            navigate({"row": None, "at": None, "to": None})

    buttons = (
        tag("button.action", "Start from this box", send={"start": 1}, disabled=None if box else ""),
        tag("button.link", "Back to the pictures", send={"back": 1}),
    )
    painted = painted_photo(photo, inside, {0: "#F0E442"}, [""] * inside.size, -1)
    hint = tag("p", "Click one corner of the thing, and then the opposite one.")
    panel("box", hint, tag(".wrap.controls", buttons), painted, on_click=clicked)


# Answering


def _draw_concept(workspace: Workspace, teacher: Teacher, id: str) -> None:
    report = teacher.report([])
    asked = teacher.asked[: len(_KEYS)]
    so_far = f" after {counted(report['n_yes'] + report['n_no'], 'answer')}, {report['n_yes']:,} of them yes."
    lead(tag("b", teacher.path), f" is in {report['n_images']:,} of {len(workspace.images):,} images", so_far)

    def clicked(sent: Send) -> None:
        if sent.get("do") == "answer":
            yes = [int(row) for row in sent["rows"]]
            teach_concept(workspace.name, id, yes=yes, no=[row for row in sent["shown"] if row not in yes])
        elif "do" in sent:
            teach_concept(workspace.name, id, undo=sent["do"] == "undo", measure=sent["do"] == "measure")
        else:
            navigate(sent)

    said = teacher.learner.answers
    again = [_KEYS[number] for number, row in enumerate(asked) if row in said]
    buttons = (
        key_button("Those ticked have it, and the rest do not", "enter", {"do": "answer", "shown": asked}, "action")
        if asked
        else tag("button.action", "Ask me about more", send={"do": "ask"}),
        key_button("Undo", "u", {"do": "undo"}) if said else None,
        tag("button.plain", "Measure it on random pictures", send={"do": "measure"}),
        tag("button.link", "Teach another", send={"taught": None}),
    )
    panel(
        "questions",
        _ticks(workspace, asked, [row for row in asked if row in said and said[row].yes], _QUESTION_PIXELS, _KEYS),
        tag(".wrap.controls", buttons),
        tag("p.bad", f"Please look again at {' and '.join(again)}, shown as you answered before.") if again else None,
        (tag("p.quiet", note) for note in report["notes"]),
        on_click=clicked,
    )
    panel("seen", _where_seen(workspace, teacher))
    _draw_footer(workspace, teacher, id)


def _where_seen(workspace: Workspace, teacher: Teacher) -> Markup | None:
    """Some images with no answer that it has labelled, from the surest to the least sure."""
    learner = teacher.learner
    rows = np.setdiff1d(np.flatnonzero(learner.margins > 0), learner.rows)
    if not len(rows) or not learner.answers:
        return None
    ranked = rows[np.argsort(-learner.margins[rows])]
    pictures = []
    for row in ranked[np.linspace(0, len(ranked) - 1, min(_EXAMPLES, len(ranked))).astype(int)].tolist():
        photo = stored_photo(workspace, row)
        patches = patches_for(workspace, photo)
        crop = outlined_crop(photo.picture, learner.heatmap(patches)) if patches and photo.picture else photo.picture
        pictures.append(picture(crop, 104, photo.name))
    key = "From its surest image to its least sure. If the outlines lie on something else, it has learnt that instead."
    return join(tag("h4", "Where it is seen"), tag(".gallery", pictures), tag("p.quiet", key))


def _draw_footer(workspace: Workspace, teacher: Teacher, id: str) -> None:
    name = workspace.name
    is_own = id == teacher.taught.id

    def rename() -> None:
        rename_taught(name, id, st.session_state[f"name {id}"])

    def forget() -> None:
        forget_concept(name, teacher.taught.id)
        announce(f"The answers about '{teacher.path}' are deleted.")

    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        if is_own:
            st.text_input("Name", teacher.taught.name, key=f"name {id}", on_change=attempt, args=(rename,), width=240)
        if can_open_concepts(workspace):
            hint = "The downloads follow your answers at once. Intervene follows them after this."
            job_button("Retrain the concept model", name, "retrain", primary=False, help=hint)
        with st.popover("Delete the answers"):
            st.button("Yes, delete them for good", on_click=attempt, args=(forget,))
