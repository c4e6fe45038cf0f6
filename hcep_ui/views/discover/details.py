"""The Discover page: one concept."""

import streamlit as st
from markupsafe import Markup

from hcep_core.errors import name_some
from hcep_core.figures.exemplars import exemplars_figure
from hcep_core.tables import loose
from hcep_core.tasks.concept_data import splittable
from hcep_core.tasks.concept_editing import taken_names
from hcep_core.tasks.concept_model import renamed_nodes
from hcep_ui.components.markup import Send, bars, counted, join, percent, picture, tag, tile
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.widgets import chart, navigate, panel
from hcep_ui.figures.spaces import concept_map
from hcep_ui.views.discover.cards import MOST_CARDS, cards_under
from hcep_ui.views.discover.editor import draw_editor
from hcep_ui.views.discover.shown import Shown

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
