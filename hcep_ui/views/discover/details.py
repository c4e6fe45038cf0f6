"""The Discover page's view of one concept: its facts, its exemplars, and the controls that edit it."""

import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import exemplars_figure
from hcep_core.figures.geometry import concept_map
from hcep_core.runtime.errors import name_some
from hcep_core.tasks.discover.data import has_pictures, splittable
from hcep_core.tasks.discover.edit import Editor, has_vision_model, sending_notice
from hcep_core.tasks.discover.model import Cut, load_edits, renamed_nodes
from hcep_core.tasks.heatmaps import stored_codes
from hcep_core.tasks.photos import is_available_offline, stored_photo
from hcep_core.tasks.teach import answers_about, teach_concept, teacher_of
from hcep_ui.components.job_status import job_button
from hcep_ui.components.maps import compute_and_redraw, patches_for
from hcep_ui.components.markup import Send, bars, counted, join, markdown, percent, picture, tag, tile
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt,
    breadcrumbs,
    chart,
    navigate,
    panel,
    svg_download,
)
from hcep_ui.views.discover.cards import MOST_CARDS, cards_under
from hcep_ui.views.discover.parts import class_rates, part_rows
from hcep_ui.views.discover.teach import open_teaching

_N_TYPICAL = 10
_MOST_NODES = 40
_ORIGINS = {"provided": "A provided concept", "kind": "A discovered concept", "part": "A discovered part"}
_LEGEND = "A yellow outline is where the concept is seen, enlarged if it is small. Without one, no region stands out."


def draw_concept(cut: Cut, concept: int) -> None:
    editor = cut if isinstance(cut, Editor) else None

    def clicked(sent: Send) -> None:
        if editor and "mark" in sent:
            _teach(editor, concept, int(sent["mark"]), bool(sent["right"]))
        elif editor and "name" in sent:
            editor.rename({concept: str(sent["name"])})
        else:
            navigate(sent)

    trail = tag("p.lead", breadcrumbs(cut.tree, concept, "concept", "All concepts"))
    facts = tag("p", " ".join(_facts(cut, concept)))
    panel("concept", trail, facts, editor and _other_names(editor, concept), on_click=clicked)
    if editor:
        _draw_editor(editor, concept)
    is_part = cut.tree.is_part[concept]
    if children := cut.tree.children(concept):
        below = part_rows(cut, children) if is_part else cards_under(cut, concept, MOST_CARDS)
        panel("children", tag("h4", "Under it"), below)
    left, right = st.columns([2.1, 1], gap="medium")
    with left:
        panel("galleries", _galleries(cut, concept), on_click=clicked)
        thumbnails = (cut.picture(concept, row) for row in cut.exemplars.typical(concept, 8))
        if pictures := list(filter(None, thumbnails)):
            svg_download("exemplars", lambda: exemplars_figure(cut.tree.titles[concept], pictures))
    with right:
        panel("context", _classes(cut, concept), editor and _nodes_below(editor, concept))
        if not is_part:
            _draw_scatter(cut, concept)


def _teach(editor: Editor, concept: int, row: int | None = None, is_right: bool = True) -> None:
    """Give an answer about a discovered concept, or with none go to the view that asks for them."""
    name = editor.workspace.name
    id = editor.tree.ids[concept]
    if editor.edits != load_edits(editor.workspace):
        editor.keep_granularity()
    rows = [] if row is None else [row]
    teach_concept(name, id, yes=rows if is_right else [], no=[] if is_right else rows)
    if row is None:
        navigate(open_teaching(id))


def _facts(cut: Cut, concept: int) -> list[str]:
    tree = cut.tree
    id = tree.ids[concept]
    facts = [f"{_ORIGINS[tree.concepts[concept].origin]}, in {counted(int(cut.sizes[concept]), 'image')}."]
    if id in cut.model.stability:
        again = "under another seed" if tree.is_part[concept] else "in random samples of four fifths of the images"
        facts.append(
            f"Its stability is {percent(cut.model.stability[id])}: that is how well it is found again {again}."
        )
    if match := tree.concepts[concept].match:
        facts.append(f"Its best match among the known concepts is '{match}'.")
    if cut.report and id in cut.report["concept_aucs"]:
        basis = ", against that finer label" if match else ""
        facts.append(f"The concept model's test AUC for it is {cut.report['concept_aucs'][id]:.3f}{basis}.")
    if cut.report and id in cut.report.get("unused_concepts", ()):
        facts.append(
            "Correcting it did harm on validation images, so the class does not depend on it. Teach it better."
        )
    if isinstance(cut, Editor) and id in cut.edits.repairs and (teacher := teacher_of(cut.workspace, id)):
        n_images = counted(teacher.report([])["n_images"], "image")
        facts.append(f"With your answers it is in {n_images}. The pictures below are as it was found.")
    if id in cut.edits.hidden:
        facts.append("It is hidden.")
    if target := cut.merged_into(concept):
        facts.append(f"It is merged into '{target}'.")
    if absorbed := [tree.names[n] for n in tree.siblings(concept) if cut.edits.target_of(tree.ids[n]) == id]:
        facts.append(f"Merged into it, though not counted or shown here: {name_some(absorbed)}.")
    return facts


def _other_names(editor: Editor, concept: int) -> Markup | None:
    chips = [tag("button.chip", word, send={"name": word}) for word in editor.other_names(concept)[:5]]
    return tag(".wrap", tag("span.quiet", "Less certain names. Click one to use it:"), chips) if chips else None


def _draw_editor(editor: Editor, concept: int) -> None:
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
            st.form_submit_button("Rename", on_click=attempt, args=(rename,))
        if tree.discovered[concept]:
            with st.container(horizontal=True, vertical_alignment="bottom", width="content"):
                _offer_merge_hide_and_split(editor, concept)
    if has_vision_model() and tree.discovered[concept]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption(markdown(sending_notice()), width="content")
            st.button("Send them, and ask for a name", on_click=attempt, args=(editor.ask_vision_model, concept))


def _offer_merge_hide_and_split(editor: Editor, concept: int) -> None:
    if editor.is_gone(concept):
        st.button("Restore", on_click=attempt, args=(editor.restore, concept))
        return
    tree = editor.tree
    name = tree.names[concept]
    siblings = {
        tree.ids[n]: tree.names[n] for n in tree.siblings(concept) if tree.discovered[n] and not editor.is_gone(n)
    }
    target = st.selectbox("Merge into", list(siblings), None, siblings.__getitem__, placeholder="A sibling", width=190)

    def merge() -> None:
        editor.merge(concept, tree.index[str(target)])
        announce(f"'{name}' is now part of '{siblings[str(target)]}'. Restore undoes that.")

    def hide() -> None:
        editor.hide(concept)
        merged = editor.edits.merged
        if freed := [tree.names[n] for n, id in enumerate(tree.ids) if merged.get(id) == tree.ids[concept]]:
            announce(f"'{name}' is hidden. What was merged into it stands alone again: {name_some(freed)}.")

    action_button("Merge", merge, disabled=not target)
    st.button("Teach it", on_click=attempt, args=(_teach, editor, concept), help="Ten answers can repair all of it.")
    st.button("Hide", on_click=attempt, args=(hide,))
    if tree.ids[concept] in editor.edits.split:
        st.button("Undo the split", on_click=attempt, args=(editor.unsplit, concept))
    elif not tree.children(concept):
        why_not = editor.why_not_split(concept)
        st.button("Split this", disabled=bool(why_not), help=why_not, on_click=attempt, args=(editor.split, concept))


def _galleries(cut: Cut, concept: int) -> Markup:
    typical = cut.exemplars.typical(concept, _N_TYPICAL)
    weakest = [row for row in cut.exemplars.weakest(concept, 6) if row not in typical]
    is_markable = isinstance(cut, Editor) and cut.tree.discovered[concept] and not cut.is_gone(concept)
    answers = answers_about(cut.workspace, cut.tree.ids[concept]) if is_markable else None
    parts = []
    for title, rows, size in (
        ("Typical images", typical, 126),
        ("Least typical images", weakest, 92),
        ("Most similar images without it", cut.exemplars.near_misses(concept, 6), 92),
    ):
        if rows:
            parts += [tag("h4", title), tag(".gallery", (_tile(cut, concept, row, size, answers) for row in rows))]
    if is_markable:
        parts.append(
            tag("p.quiet", "Mark an image ✓ if it shows this concept, or ✗ if it does not. Images like it follow.")
        )
    return join(parts)


def _tile(cut: Cut, concept: int, row: int, size: int, answers: dict[int, bool] | None) -> Markup:
    image = picture(cut.picture(concept, row), size, cut.workspace.images.file(row))
    if answers is None:
        return tile(image, size)
    mark = answers.get(row)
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


def _classes(cut: Cut, concept: int) -> Markup | None:
    """The commonest classes of its images, unless they would only repeat the name of its provided concept."""
    if cut.tree.is_part[concept]:
        rates = class_rates(cut, concept, 10)
        return rates and join(tag("h4", "How many of each class's images have it"), rates)
    titles = cut.model.class_titles
    shares = [(titles[number], share) for number, share in cut.exemplars.classes(concept)]
    above = {cut.tree.names[number] for number in cut.tree.path(concept)}
    if all(title in above for title, _ in shares):
        return None
    return join(tag("h4", "The classes of its images"), bars(shares))


def _nodes_below(cut: Cut, concept: int) -> Markup | None:
    if cut.tree.discovered[concept]:
        return None
    id = cut.tree.ids[concept]
    own = renamed_nodes(cut.workspace, cut.model).get(id, id)
    paths = [path for path in splittable(cut.workspace) if path.rpartition("/")[0] == own][:_MOST_NODES]
    chips = [tag("button.chip", path.rpartition("/")[2], send={"under": path}) for path in [own, *paths]]
    return join(tag("h4", "Discover under just one of your labels"), tag(".wrap", chips))


def _draw_scatter(cut: Cut, concept: int) -> None:
    places = cut.exemplars.places(concept)
    if len(places.others) and len(places.own):
        among = "its parent's images" if cut.tree.parents[concept] >= 0 else "all images"
        st.caption(f"Its place among {among}")
        chart(concept_map(cut.tree.names[concept], places.own, places.others), "concept-map")


def offer_outlines(cut: Cut, concept: int | None) -> None:
    """Say what the outlines on exemplars mean, or get them. Call it last, as it may run the backbone."""
    workspace = cut.workspace
    if not has_pictures(workspace):
        return
    if concept is not None and cut.tree.is_part[concept]:
        st.caption("Each picture is cropped to where the part is strongest, and the part is outlined in yellow.")
    elif concept is not None and isinstance(cut, Editor) and is_available_offline(str(workspace.backbone)):
        photos = (stored_photo(workspace, row) for row in cut.exemplars.typical(concept, _N_TYPICAL))
        if missing := [photo for photo in photos if patches_for(workspace, photo) is None]:
            compute_and_redraw(workspace, missing)
        else:
            st.caption(_LEGEND)
    elif stored_codes(workspace):
        st.caption(_LEGEND)
    elif isinstance(cut, Editor):
        hint = "This looks inside the images, once. It takes about as long as embedding them."
        job_button("Outline where each concept is seen", workspace.name, "patches", primary=False, help=hint)
