"""The Discover page: what was found, and making classes of it."""

import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.discovery.options import GRANULARITIES
from hcep_core.files.text import loose
from hcep_core.tasks.discover.data import splittable
from hcep_core.tasks.discover.edit import Editor
from hcep_core.tasks.jobs import start_job
from hcep_core.tasks.review.adopt import adopt_concepts
from hcep_core.tasks.types import Controls
from hcep_ui.components.job_status import is_busy, job_button
from hcep_ui.components.markup import counted, join, markdown, tag
from hcep_ui.components.training import discovery_settings, had_finer_labels
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt,
    inline_progress,
    navigate,
    panel,
    slider,
    text_box,
)
from hcep_ui.views.discover import extras
from hcep_ui.views.discover.cards import Shown, flat_cards, overview
from hcep_ui.views.discover.details import draw_concept, offer_regions
from hcep_ui.views.discover.runs import offer_earlier_runs

# MERGED The Discover page: what was found, from which labels, and how it compares.
_MOST_NOTES = 3


def summary(shown: Shown) -> Markup:
    origin = shown.model.findings.origin
    notes = origin["notes"]
    more_notes = tag(
        "details.quiet", tag("summary", counted(len(notes) - _MOST_NOTES, "more note")), map(_note, notes[_MOST_NOTES:])
    )
    controls = shown.report["controls"] if shown.report else None
    return join(
        tag("p.lead", _headline(shown)),
        tag("p", _method(shown), " ", _comparison(controls) if controls else None),
        map(_note, notes[:_MOST_NOTES]),
        more_notes if len(notes) > _MOST_NOTES else None,
    )


def _note(text: str) -> Markup:
    return tag("p.quiet", text)


def _headline(shown: Shown) -> Markup:
    tree = shown.tree
    origin = shown.model.findings.origin
    n_found = sum(not shown.is_gone(concept) for concept in range(len(tree)) if tree.discovered[concept])
    given = counted(len(origin["provided"]), "label") if origin["labels_used"] else "No labels"
    if not n_found:
        return join(tag("b", f"{given} in, no finer concepts out."))
    if had_finer_labels(origin):
        return join(tag("b", counted(n_found, "concept")), f" under {given}, with the help of finer labels.")
    return join(tag("b", f"{given} in, {counted(n_found, 'concept')} out."))


def _method(shown: Shown) -> str:
    origin = shown.model.findings.origin
    if not shown.tree.discovered.any():
        return "The model predicts through your own labels."
    if not had_finer_labels(origin):
        return "They were found in the images, with no finer label. Click one to look inside."
    bank = ", and picked and named them by the true concepts" if origin["used_bank"] else ""
    return f"The {origin['recipe']} recipe read your classes{bank}, so this is not discovery from coarse labels alone."


def _comparison(controls: Controls) -> str:
    return (
        f"Of {controls['bank_size']} known finer concepts, the discovery recovered {controls['ours']['recovered']}; "
        f"k-means recovers {controls['kmeans']['recovered']}, "
        f"and an autoencoder with random weights {controls['untrained_hisae']['recovered']}."
    )


# MERGED The Discover page: making classes of its concepts.
def offer_adoption(shown: Shown, concept: int | None) -> None:
    """Of one concept, or of all that lie under it or on the page."""
    tree = shown.tree
    below = tree.subtree(-1 if concept is None else concept)
    if not tree.discovered[below].any() or (concept is not None and shown.is_gone(concept)):
        return
    is_one = concept is not None and tree.discovered[concept]
    name = shown.workspace.name

    def adopt() -> None:
        chosen = [] if concept is None else [tree.ids[concept]]
        with inline_progress() as progress:
            result = adopt_concepts(name, chosen, granularity=shown.edits.granularity, progress=progress)
        if not result["changed"]:
            announce("That is in the tree already.")
            return
        announce(
            f"The tree has {result['n_classes']:,} classes now, which Explain, Hierarchy, Geometry and Evaluate use. "
            f"The machine gave a finer label to {counted(result['changed'], 'image')}: confirm or undo that in Review."
        )

    hint = "Discovered concepts become classes, under the names that they have here. It can be undone."
    action_button("Add it to the tree" if is_one else "Add to the tree", adopt, help=hint, disabled=is_busy(name))


# MERGED The Discover page.
_FEWEST_TO_SEARCH = 30


def draw_concepts(shown: Shown) -> None:
    if shown.editor:
        _offer_under(shown)
    concept = shown.tree.index.get(st.query_params.get("concept", ""))
    if concept is None:
        panel("lead", summary(shown))
    if concept is None or not shown.tree.discovered[concept]:
        _toolbar(shown, concept)
    elif shown.editor:
        with st.container(horizontal=True):
            offer_adoption(shown, concept)
            _offer_retraining(shown.editor)
    legend = st.container()
    if concept is None:
        _draw_all(shown)
    else:
        draw_concept(shown, concept)
    if shown.editor:
        _draw_extras(shown, shown.editor)
    with legend:
        offer_regions(shown, concept)


def _offer_under(shown: Shown) -> None:
    """After a click on one of the user's labels, here or on the Hierarchy page."""
    path = st.query_params.get("under")
    if path is None or path not in splittable(shown.workspace):
        return

    def start() -> None:
        navigate({"under": None, "concept": None, "grain": None})
        start_job(shown.workspace.name, "discover", under=[path])

    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(
            markdown(f"Look for finer concepts under '{path}' alone? The present model is kept, under Earlier models.")
        )
        st.button(
            "Discover under it", type="primary", disabled=is_busy(shown.workspace.name), on_click=attempt, args=(start,)
        )
        st.button("No", on_click=navigate, args=({"under": None},))


def _toolbar(shown: Shown, concept: int | None) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        if shown.can_slide:
            _slider(shown.edits.granularity)
        if concept is None and len(shown.tree) > _FEWEST_TO_SEARCH:
            text_box("Find a concept", "find", placeholder="Find a concept", label_visibility="collapsed", width=240)
        if shown.editor:
            offer_adoption(shown, concept)
            _offer_retraining(shown.editor)


def _slider(granularity: int) -> None:
    def label(step: int) -> str:
        return f"{'finer' if step > 0 else 'coarser'} {abs(step)}" if step else "as found"

    slider("Coarser or finer", GRANULARITIES, "grain", granularity, label, width=340)


def _offer_retraining(editor: Editor) -> None:
    count = editor.shown.count_since(editor.model.findings.applied)
    name = editor.workspace.name

    def start() -> None:
        editor.keep_granularity()
        start_job(name, "retrain")

    if count:
        label = f"Retrain with your {counted(count, 'change')}"
        hint = "The downloads follow your changes at once. Intervene follows them after this."
        action_button(label, start, type="primary", help=hint, disabled=is_busy(name))


def _draw_all(shown: Shown) -> None:
    wanted = loose(st.query_params.get("find", "")).strip()
    if not wanted:
        panel("concepts", overview(shown))
        return
    found = [concept for concept in shown.tree.subtree(-1) if wanted in loose(shown.tree.titles[concept])]
    panel("concepts", flat_cards(shown, found) if found else tag("p", "No concept has that in its name."))


def _draw_extras(shown: Shown, editor: Editor) -> None:
    workspace = shown.workspace
    extras.downloads(shown)
    if workspace.backbone:
        with st.expander("Try a new image", expanded="photos" in st.query_params):
            extras.try_image(shown)
    if workspace.has_text and shown.tree.discovered.any():
        with st.expander("Better names"):
            extras.better_names(editor)
    offer_earlier_runs(workspace)
    with st.expander("Discover again, with other settings"):
        st.caption("Your edits follow the concepts that are found again. The present model is kept, to bring back.")
        job_button("Discover again", workspace.name, "discover", primary=False, **discovery_settings(workspace))
