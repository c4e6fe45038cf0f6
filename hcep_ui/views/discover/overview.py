"""The Discover page once there are concepts: what was found, and what can be done with it."""

from functools import partial

import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.discover.data import has_pictures, splittable
from hcep_core.tasks.discover.edit import Editor, read_word_lists
from hcep_core.tasks.discover.labels import list_concepts
from hcep_core.tasks.discover.model import GRANULARITIES, Cut, count_changes, load_model, load_preview
from hcep_core.tasks.discover.runs import had_finer_labels
from hcep_core.tasks.export.labels import label_table, table_formats
from hcep_core.tasks.jobs import start_job
from hcep_core.tasks.review.adopt import adopt_concepts
from hcep_core.tasks.types import Controls, Workspace
from hcep_ui.components.concept_model import discovery_settings, offer_earlier_runs, search_box, search_matches
from hcep_ui.components.job_status import is_busy, job_button
from hcep_ui.components.markup import counted, join, markdown, picture, tag
from hcep_ui.components.uploads import photo_uploader
from hcep_ui.components.widgets import (
    action_button,
    announce,
    attempt,
    download,
    inline_progress,
    navigate,
    panel,
    slider,
    value_in_url,
)
from hcep_ui.views.discover.cards import all_cards, flat_cards
from hcep_ui.views.discover.details import draw_concept, offer_outlines
from hcep_ui.views.discover.parts import draw_parts, offer_parts
from hcep_ui.views.discover.teach import choose_view

_MOST_NOTES = 3


def draw_concepts(workspace: Workspace, preview: bool) -> None:
    """All the concepts, or the one that the URL names. A ``preview`` cannot be edited."""
    clusterings = (load_preview if preview else load_model)(workspace).findings.clusterings
    steps = GRANULARITIES if clusterings and clusterings.per_subset else ()
    granularity = value_in_url("grain", steps)
    editor = None if preview else Editor(workspace, granularity)
    cut = editor or Cut(workspace, granularity, preview=True)
    concept = cut.tree.index.get(st.query_params.get("concept", ""))

    if editor:
        _offer_discovery_under(workspace)
    else:
        st.caption("These are the new concepts. They can be edited once the concept model has been trained on them.")
    parts = cut.model.findings.parts
    if concept is None:
        has_only_parts = parts is not None and not (cut.tree.discovered & ~cut.tree.is_part).any()
        if choose_view("parts" if has_only_parts else "kinds") == "parts":
            _draw_parts_view(cut, editor)
            return
        panel("lead", _summary(cut), _notes(cut.model.findings.origin["notes"]))
    with st.container(horizontal=True, vertical_alignment="bottom", gap="medium"):
        if steps and (concept is None or not cut.tree.discovered[concept]):
            slider("Coarser or finer", GRANULARITIES, "grain", cut.edits.granularity, _step_name, width=340)
        if concept is None:
            search_box(cut.tree, width=240)
        if editor:
            _offer_adoption(editor, concept)
            _offer_retraining(editor)
    legend = st.container()
    if concept is None:
        panel("concepts", _cards(cut))
    else:
        draw_concept(cut, concept)
    if editor:
        _draw_footer(editor)
    with legend:
        offer_outlines(cut, concept)


def _draw_parts_view(cut: Cut, editor: Editor | None) -> None:
    if editor:
        _offer_retraining(editor)
    if parts := cut.model.findings.parts:
        draw_parts(cut, parts)
    else:
        offer_parts(cut, is_preview=editor is None)
    if editor:
        _draw_footer(editor, takes_upload=False)


def _summary(cut: Cut) -> Markup:
    """How many concepts were found, from which labels, and how that compares."""
    tree = cut.tree
    origin = cut.model.findings.origin
    is_kind = tree.discovered & ~tree.is_part
    n_found = sum(not cut.is_gone(concept) for concept in range(len(tree)) if is_kind[concept])
    found = counted(n_found, "concept") if n_found else "no finer concepts"
    given = counted(len(origin["provided"]), "label") if origin["labels_used"] else "No labels"
    headline = tag("b", f"{given} in, {found} out.")
    if not is_kind.any():
        method = (
            "Their parts are in the other view."
            if tree.is_part.any()
            else "The model predicts through your own labels."
        )
    elif had_finer_labels(origin):
        headline = join(tag("b", found), f" under {given}, with the help of finer labels.") if n_found else headline
        bank = ", and picked and named them by the true concepts" if origin["used_bank"] else ""
        method = (
            f"The {origin['recipe']} recipe read your classes{bank}, so this is not discovery from coarse labels alone."
        )
    else:
        method = "They were found in the images, with no finer label. Click one to look inside."
    controls = cut.report["controls"] if cut.report and origin["recipe"] != "parts" else None
    return join(tag("p.lead", headline), tag("p", method, " ", _comparison(controls) if controls else None))


def _comparison(controls: Controls) -> str:
    return (
        f"Of {controls['bank_size']} known finer concepts, the discovery recovered {controls['ours']['recovered']}; "
        f"k-means recovered {controls['kmeans']['recovered']}, "
        f"and an autoencoder with random weights {controls['untrained_hisae']['recovered']}."
    )


def _notes(notes: list[str]) -> Markup:
    lines = [tag("p.quiet", note) for note in notes]
    more = lines[_MOST_NOTES:]
    folded = tag("details.quiet", tag("summary", counted(len(more), "more note")), more)
    return join(lines[:_MOST_NOTES], folded if more else None)


def _step_name(step: int) -> str:
    return f"{'finer' if step > 0 else 'coarser'} {abs(step)}" if step else "as found"


def _cards(cut: Cut) -> Markup:
    if not st.query_params.get("find", "").strip():
        return all_cards(cut)
    found = search_matches(cut.tree, cut.tree.subtree(-1))
    return flat_cards(cut, found) if found else tag("p", "No concept has that in its name.")


def _offer_discovery_under(workspace: Workspace) -> None:
    """After a click on one of the user's labels, here or on the Hierarchy page."""
    path = st.query_params.get("under")
    if path is None or path not in splittable(workspace):
        return

    def start() -> None:
        navigate({"under": None, "concept": None, "grain": None})
        start_job(workspace.name, "discover", under=[path])

    question = f"Look for finer concepts under '{path}' alone? The present model is kept, under Earlier models."
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        st.markdown(markdown(question))
        st.button(
            "Discover under it", type="primary", disabled=is_busy(workspace.name), on_click=attempt, args=(start,)
        )
        st.button("No", on_click=navigate, args=({"under": None},))


def _offer_adoption(cut: Cut, concept: int | None) -> None:
    """Making classes of one concept, of all that lie under it, or of all on the page."""
    tree = cut.tree
    below = tree.subtree(-1 if concept is None else concept)
    if not (tree.discovered & ~tree.is_part)[below].any() or (concept is not None and cut.is_gone(concept)):
        return
    is_one = concept is not None and tree.discovered[concept]
    name = cut.workspace.name

    def adopt() -> None:
        chosen = [] if concept is None else [tree.ids[concept]]
        with inline_progress() as progress:
            result = adopt_concepts(name, chosen, granularity=cut.edits.granularity, progress=progress)
        if not result["changed"]:
            announce("That is in the tree already.")
            return
        announce(
            f"The tree has {result['n_classes']:,} classes now, which Explain, Hierarchy, Geometry and Evaluate use. "
            f"The machine gave a finer label to {counted(result['changed'], 'image')}: confirm or undo that in Review."
        )

    hint = "Discovered concepts become classes, under the names that they have here. It can be undone."
    action_button("Add it to the tree" if is_one else "Add to the tree", adopt, help=hint, disabled=is_busy(name))


def _offer_retraining(editor: Editor) -> None:
    name = editor.workspace.name

    def start() -> None:
        editor.keep_granularity()
        start_job(name, "retrain")

    if count := count_changes(editor.workspace, editor.edits):
        label = f"Retrain with your {counted(count, 'change')}"
        hint = "The downloads follow your changes at once. Intervene follows them after this."
        action_button(label, start, type="primary", help=hint, disabled=is_busy(name))


def _draw_footer(cut: Cut, takes_upload: bool = True) -> None:
    workspace = cut.workspace
    _offer_downloads(workspace, cut.edits.granularity)
    if workspace.backbone and takes_upload:
        with st.expander("Try a new image", expanded="photos" in st.query_params):
            _try_image(cut)
    if (workspace.has_text or has_pictures(workspace)) and cut.tree.discovered.any():
        with st.expander("Better names"):
            _offer_word_lists(workspace.name, cut.edits.granularity)
    offer_earlier_runs(workspace)
    with st.expander("Discover again, with other settings"):
        st.caption("Your edits follow the concepts that are found again. The present model is kept, to bring back.")
        job_button("Discover again", workspace.name, "discover", primary=False, **discovery_settings(workspace))


def _offer_downloads(workspace: Workspace, granularity: int) -> None:
    name = workspace.name
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption("Every image's concepts:", width="content")
        for label, suffix in table_formats(workspace).items():
            download(label, f"{name}-labels{suffix}", partial(label_table, name, suffix, granularity))
        st.caption("The list of concepts:", width="content")
        download("CSV", "concepts.csv", partial(list_concepts, name, granularity=granularity))


def _try_image(cut: Cut) -> None:
    for photo in photo_uploader(cut.workspace, "Upload an image to see its concepts"):
        found = cut.label_new(photo.embedding[None])
        tree = found.tree
        present = [
            concept for concept in tree.subtree(-1) if found.labels[0, concept] == 1 and not tree.is_part[concept]
        ]
        chips = [tag("button.chip", tree.titles[n].replace("/", " › "), send={"concept": tree.ids[n]}) for n in present]
        caveat = tag("p.quiet", "These are the nearest that it knows, even for a picture of something else.")
        answer = join(tag(".wrap", chips), caveat) if chips else tag("p", "The model sees none of its concepts here.")
        panel("firing", tag(".row", picture(photo.picture, 110, photo.name), tag(".grow", answer)))


def _offer_word_lists(name: str, granularity: int) -> None:
    st.caption(
        "A concept is numbered when no word passes a check on its held-out images. "
        "This tries WordNet's kinds of each label, and your own words. Names that you chose stay."
    )
    typed = st.text_area("Your own words, one a line", key="own words", persist_state="session")
    file = st.file_uploader("Or a file of them", type=["txt", "csv", "xlsx"])

    def start() -> None:
        lists = [data for data in (typed.encode(), file.getvalue() if file else b"") if data.strip()]
        words, warnings = read_word_lists(lists)
        announce(*warnings, kind="warning")
        start_job(name, "words", words=words, granularity=granularity)

    action_button("Find names", start, disabled=is_busy(name))
