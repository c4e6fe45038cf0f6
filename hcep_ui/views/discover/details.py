"""The Discover page: one concept, and editing it."""

import streamlit as st
from markupsafe import Markup

from hcep_core.backbones.registry import is_available_offline
from hcep_core.figures.charts import exemplars_figure
from hcep_core.figures.geometry import concept_map
from hcep_core.files.text import loose
from hcep_core.runtime import llm as chat
from hcep_core.runtime.errors import name_some
from hcep_core.tasks.discover.data import splittable
from hcep_core.tasks.discover.edit import Editor, sending_notice, taken_names
from hcep_core.tasks.discover.heatmaps import concept_places
from hcep_core.tasks.discover.model import renamed_nodes
from hcep_core.tasks.discover.patches import has_pictures
from hcep_core.tasks.heatmaps import stored_codes
from hcep_core.tasks.jobs import start_job
from hcep_ui.components.job_status import is_busy
from hcep_ui.components.maps import compute_and_redraw
from hcep_ui.components.markup import Send, bars, counted, join, markdown, percent, picture, tag, tile
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt,
    attempt_at,
    chart,
    navigate,
    panel,
    show_failure,
    svg_download,
)
from hcep_ui.views.discover.cards import MOST_CARDS, Shown, cards_under


# MERGED The Discover page: renaming, splitting, hiding and merging one concept.
def draw_editor(editor: Editor, concept: int) -> None:
    tree = editor.tree
    key = f"name {tree.ids[concept]} {tree.names[concept]}"

    def rename() -> None:
        editor.rename({concept: st.session_state[key]})

    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        with (
            st.form("rename-concept", border=False, width=330),
            st.container(horizontal=True, vertical_alignment="bottom"),
        ):
            st.text_input("Name", tree.names[concept], key=key)
            st.form_submit_button("Rename", on_click=attempt_at, args=("concept form", rename))
        if tree.discovered[concept]:
            with st.container(horizontal=True, vertical_alignment="bottom", width="content"):
                _reshape(editor, concept)
    show_failure("concept form")
    if chat.is_configured() and tree.discovered[concept]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(sending_notice()), width="content")
            st.button("Send them, and ask for a name", on_click=attempt, args=(editor.ask_vision_model, concept))


def _reshape(editor: Editor, concept: int) -> None:
    tree = editor.tree
    gone = {id for id in tree.ids if editor.edits.is_gone(id)}
    if tree.ids[concept] in gone:
        st.button("Restore", on_click=attempt, args=(editor.restore, concept))
        return
    siblings = {
        tree.ids[n]: tree.names[n] for n in tree.siblings(concept) if tree.discovered[n] and tree.ids[n] not in gone
    }
    target = st.selectbox("Merge into", list(siblings), None, siblings.__getitem__, placeholder="A sibling", width=190)

    def merge() -> None:
        editor.merge(concept, tree.index[str(target)])
        announce(f"'{tree.names[concept]}' is now part of '{siblings[str(target)]}'. Restore undoes that.")

    def hide() -> None:
        editor.hide(concept)
        if freed := [tree.names[tree.index[id]] for id in gone if editor.edits.merged.get(id) == tree.ids[concept]]:
            announce(
                f"'{tree.names[concept]}' is hidden. What was merged into it stands alone again: {name_some(freed)}."
            )

    action_button("Merge", merge, disabled=not target)
    st.button("Hide", on_click=attempt, args=(hide,))
    if tree.ids[concept] in editor.edits.split:
        st.button("Undo the split", on_click=attempt, args=(editor.unsplit, concept))
    elif not tree.children(concept):
        can_split = editor.can_split(concept)
        why_not = (
            "Its halves would be too small." if editor.model.findings.clusterings else "Only the default recipe can."
        )
        st.button(
            "Split this",
            disabled=not can_split,
            help=None if can_split else why_not,
            on_click=attempt,
            args=(editor.split, concept),
        )


# MERGED The Discover page: one concept.
N_TYPICAL = 10
_MOST_NODES = 40


def draw_concept(shown: Shown, concept: int) -> None:
    def clicked(sent: Send) -> None:
        if shown.editor and "mark" in sent:
            shown.editor.mark(concept, int(sent["mark"]), bool(sent["right"]))
        elif shown.editor and "name" in sent:
            shown.editor.rename({concept: str(sent["name"])})
        else:
            navigate(sent)

    panel("concept", _heading(shown, concept), _other_names(shown, concept), on_click=clicked)
    if shown.editor:
        draw_editor(shown.editor, concept)
    if shown.tree.children(concept):
        panel("children", tag("h4", "Under it"), cards_under(shown, concept, MOST_CARDS))
    left, right = st.columns([2.1, 1], gap="medium")
    with left:
        panel("galleries", _galleries(shown, concept), on_click=clicked)
        _download_exemplars(shown, concept)
    with right:
        panel("context", _classes(shown, concept), _nodes_below(shown, concept))
        _map(shown, concept)


def _heading(shown: Shown, concept: int) -> Markup:
    tree = shown.tree
    above = (join(tag("button.link", tree.names[n], send=shown.link(n)), " › ") for n in tree.path(concept)[:-1])
    everything = tag("button.link", "All concepts", send={"concept": None})
    trail = tag("p.lead", everything, " › ", above, tag("b", tree.names[concept]))
    return join(trail, tag("p", " ".join(_facts(shown, concept))))


def _facts(shown: Shown, concept: int) -> list[str]:
    tree = shown.tree
    id = tree.ids[concept]
    kind = "A discovered concept" if tree.discovered[concept] else "A provided concept"
    facts = [f"{kind}, in {counted(int(shown.cut.sizes[concept]), 'image')}."]
    if id in shown.model.stability:
        facts.append(
            f"Its stability is {percent(shown.model.stability[id])}: "
            "that is how well it turns up again when four fifths of the images are split anew."
        )
    if match := tree.concepts[concept].match:
        facts.append(f"It coincides with the known concept '{match}'.")
    if shown.report and id in shown.report["concept_aucs"]:
        basis = ", against that finer label" if match else ""
        facts.append(f"The Deep-HiCEM's test AUC for it is {shown.report['concept_aucs'][id]:.3f}{basis}.")
    if id in shown.edits.hidden:
        facts.append("It is hidden.")
    if target := shown.merged_into(concept):
        facts.append(f"It is merged into '{target}'.")
    if absorbed := [tree.names[n] for n in tree.siblings(concept) if shown.edits.target_of(tree.ids[n]) == id]:
        facts.append(f"Merged into it, though not counted or shown here: {name_some(absorbed)}.")
    return facts


def _other_names(shown: Shown, concept: int) -> Markup | None:
    tree = shown.tree
    taken = taken_names(tree, concept) | {loose(tree.names[concept])}
    words = [word for word in shown.cut.suggestions.get(tree.ids[concept], []) if loose(word) not in taken]
    if not words or not shown.editor:
        return None
    chips = (tag("button.chip", word, send={"name": word}) for word in words[:5])
    return tag(".wrap", tag("span.quiet", "Less certain names. Click one to use it:"), chips)


def _galleries(shown: Shown, concept: int) -> Markup:
    exemplars = shown.cut.exemplars
    typical = exemplars.typical(concept, N_TYPICAL)
    weakest = [row for row in exemplars.weakest(concept, 6) if row not in typical]
    galleries = (
        ("Typical images", typical, 126),
        ("Its least typical", weakest, 92),
        ("Nearest outside it", exemplars.near_misses(concept, 6), 92),
    )
    hint = tag("p.quiet", "Mark an image ✓ if it shows this concept, or ✗ if it does not.") if shown.editor else None
    return join(
        (
            (tag("h4", title), tag(".gallery", (_tile(shown, concept, row, size) for row in rows)))
            for title, rows, size in galleries
            if rows
        ),
        hint,
    )


def _tile(shown: Shown, concept: int, row: int, size: int) -> Markup:
    image = picture(shown.picture(concept, row), size, shown.workspace.images.file(row))
    if not shown.editor:
        return tile(image, size)
    mark = shown.editor.mark_of(concept, row)
    buttons = (
        tag(
            "button.grow",
            sign,
            send={"mark": row, "right": right},
            aria_pressed=str(mark is right).lower(),
            title=f"This image {verb} it",
            style="text-align:center",
        )
        for sign, right, verb in (("✓", True, "shows"), ("✗", False, "does not show"))
    )
    return tile(image, size, tag(".switch.marks", buttons))


def _download_exemplars(shown: Shown, concept: int) -> None:
    thumbnails = (shown.picture(concept, row) for row in shown.cut.exemplars.typical(concept, 8))
    if pictures := [picture for picture in thumbnails if picture]:
        svg_download("exemplars", lambda: exemplars_figure(shown.tree.titles[concept], pictures))


def _classes(shown: Shown, concept: int) -> Markup | None:
    """Left out where they would only repeat the name of its provided concept."""
    titles = shown.model.class_titles
    shares = [(titles[number], share) for number, share in shown.cut.exemplars.classes(concept)]
    above = {shown.tree.names[number] for number in shown.tree.path(concept)}
    if all(title in above for title, _ in shares):
        return None
    return join(tag("h4", "The classes of its images"), bars(shares))


def _nodes_below(shown: Shown, concept: int) -> Markup | None:
    id = shown.tree.ids[concept]
    if shown.tree.discovered[concept] or not shown.editor:
        return None
    own = renamed_nodes(shown.workspace, shown.model).get(id, id)
    paths = [path for path in splittable(shown.workspace) if path.rpartition("/")[0] == own][:_MOST_NODES]
    chips = [tag("button.chip", path.rpartition("/")[2], send={"under": path}) for path in [own, *paths]]
    return join(tag("h4", "Discover under just one of your labels"), tag(".wrap", chips))


def _map(shown: Shown, concept: int) -> None:
    places = shown.cut.exemplars.places(concept)
    if len(places.others) and len(places.own):
        st.caption(
            "Its place among its parent's images" if shown.tree.parents[concept] >= 0 else "Its place among all images"
        )
        chart(concept_map({"others": places.others, shown.tree.names[concept]: places.own}), "concept-map")


# MERGED The Discover page: what the outlines on exemplars mean, and getting those that are missing.
_LEGEND = "A yellow outline is where the concept is seen, enlarged if it is small. No outline means no one place."


def offer_regions(shown: Shown, concept: int | None) -> None:
    """Call it last, as an open concept's outlines are computed now if the model is at hand."""
    workspace = shown.workspace
    if not has_pictures(workspace):
        return
    can_compute = shown.editor is not None and is_available_offline(str(workspace.backbone))
    if concept is not None and can_compute:
        _mark_typical(shown, concept)
    elif stored_codes(workspace):
        st.caption(_LEGEND)
    elif shown.editor:
        st.button(
            "Outline where each concept is seen",
            help="This looks inside up to 5,000 images, once. It takes about as long as embedding them.",
            disabled=is_busy(workspace.name),
            on_click=attempt,
            args=(start_job, workspace.name, "patches"),
        )


def _mark_typical(shown: Shown, concept: int) -> None:
    workspace = shown.workspace
    images = workspace.images
    rows = [
        row for row in shown.cut.exemplars.typical(concept, N_TYPICAL) if not concept_places(workspace).can_mark(row)
    ]
    if rows:
        pictures = [(images.thumbnail(row) or b"", images.embeddings[row]) for row in rows]
        compute_and_redraw(workspace, pictures, "There are no outlines.", "Finding where it is seen")
    else:
        st.caption(_LEGEND)
