"""The Discover page."""

import streamlit as st

from hcep_core.concepts.discovery.graph.forest import GRANULARITIES
from hcep_core.tables import loose
from hcep_core.tasks.background import start_job
from hcep_core.tasks.concept_data import splittable
from hcep_core.tasks.concept_editing import Editor
from hcep_ui.components.actions import action_button, attempt
from hcep_ui.components.job_status import is_busy, job_button
from hcep_ui.components.markup import counted, markdown, tag
from hcep_ui.components.training import discovery_settings
from hcep_ui.components.widgets import navigate, panel, slider, text_box
from hcep_ui.views.discover import extras
from hcep_ui.views.discover.adoption import offer_adoption
from hcep_ui.views.discover.cards import flat_cards, overview
from hcep_ui.views.discover.details import draw_concept
from hcep_ui.views.discover.regions import offer_regions
from hcep_ui.views.discover.runs import offer_earlier_runs
from hcep_ui.views.discover.shown import Shown
from hcep_ui.views.discover.summary import summary

_FEWEST_TO_SEARCH = 30


def draw(shown: Shown) -> None:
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
