"""The Discover page."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.store.parts.concepts import class_titles, load_edits, load_model, named_tree
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.exemplars import Exemplars, exemplars_of
from hcep_core.tasks.intervening import outlook_for
from hcep_ui.components import markup
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import bars, join, markdown, picture, tag
from hcep_ui.components.training import discovery_settings
from hcep_ui.components.uploads import embed_uploads
from hcep_ui.components.widgets import chart, download, image_tile, lead, panel
from hcep_ui.figures.spaces import concept_map
from hcep_ui.views.discover.editor import draw_editor, handle_click

_MOST_LISTED = 300


def draw(workspace: Workspace) -> None:
    tree, report, edits, shown = (
        named_tree(workspace),
        load_model(workspace).report,
        load_edits(workspace),
        exemplars_of(workspace),
    )
    concept = tree.index.get(st.query_params.get("concept", ""), int(tree.discovered.argmax()))
    matched = f"; {report['n_matched']} match the bank's {report['bank_size']}" * bool(report["bank_size"])
    auc = f", with a mean AUC of {report['discovered_auc']:.3f}" if report["discovered_auc"] is not None else ""
    lead(
        tag("b", f"{report['n_discovered']} concepts"),
        f" were found under the {tree.levels[0].stop} provided{matched}{auc}. "
        f"Predicting through them is right {report['task_accuracy']:.1%} of the time.",
    )
    for note in report["notes"][:3]:
        st.caption(markdown(note))
    left, right = st.columns([1, 1.15], gap="medium")
    with left:
        panel("concepts", _listing(workspace, shown, edits, concept))
        rows = [
            {"concept": title, "bank match": c.match, "AUC": report["concept_aucs"].get(c.id)}
            for title, c in zip(tree.titles, tree.concepts, strict=True)
        ]
        download("CSV", "concepts.csv", rows.copy)
        _try_image(workspace)
    with right:
        panel(
            "concept",
            _details(workspace, shown, edits, concept),
            on_click=lambda sent: handle_click(workspace, edits, concept, sent),
        )
        draw_editor(workspace, edits, concept)
        others, own = shown.places(concept)
        st.caption(
            "Its place among the images of its parent" if tree.discovered[concept] else "Its place among all images"
        )
        chart(concept_map({"others": others, tree.names[concept]: own}), "concept-map")
    with st.expander("Discover again, with other settings"):
        st.caption("This replaces the concepts above, and your edits to them.")
        job_button("Discover again", workspace.name, "discover", primary=False, **discovery_settings())


def _listing(workspace: Workspace, shown: Exemplars, edits: Edits, chosen: int) -> Markup:
    tree, lines = named_tree(workspace), []
    order = [n for top in sorted(tree.children(-1), key=lambda n: not tree.children(n)) for n in tree.subtree(top)]
    start = max(0, order.index(chosen) - _MOST_LISTED // 2) if len(order) > _MOST_LISTED else 0
    for concept in order[start : start + _MOST_LISTED]:
        id, name = tree.ids[concept], tree.names[concept]
        notes = ["provided"] * (not tree.discovered[concept]) + ["when its parent is absent"] * (
            not tree.positive[concept]
        )
        notes += ["hidden"] * (id in edits.hidden) + ["merged"] * (id in edits.merged)
        label = tag(
            "span.grow", tag("span" if tree.discovered[concept] else "b", name), tag(".quiet", ", ".join(notes))
        )
        strip = tag(
            "span.row",
            (picture(workspace.images.thumbnail(row), 62) for row in shown.strongest(concept, 4)),
            style="gap:3px",
        )
        style = f"padding-left:{6 + 16 * tree.depths[concept]}px" + ";opacity:.4" * (
            id in edits.hidden or id in edits.merged
        )
        lines.append(
            tag("button.item" + ".chosen" * (concept == chosen), label, strip, send={"concept": id}, style=style)
        )
    more = tag("p.quiet", f"{len(lines)} of {len(order)} concepts are listed, around the chosen one.")
    return tag(".scroll", lines, len(lines) < len(order) and more, style="max-height:760px")


def _details(workspace: Workspace, shown: Exemplars, edits: Edits, concept: int) -> Markup:
    tree, report, classes = named_tree(workspace), load_model(workspace).report, class_titles(workspace)
    id, match = tree.ids[concept], tree.concepts[concept].match
    marks, auc = edits.marks.get(id, {}), report["concept_aucs"].get(id)

    def tile(row: int) -> Markup:
        mark = marks.get(str(shown.position(row)))
        buttons = (
            tag(
                "button.grow",
                sign,
                send={"mark": row, "right": right},
                aria_pressed=str(mark is right).lower(),
                title=f"This image {'shows' if right else 'does not show'} it",
                style="text-align:center",
            )
            for sign, right in (("✓", True), ("✗", False))
        )
        return image_tile(workspace.images, row, 80, tag(".switch.marks", buttons))

    facts = f"It fires on {shown.firing_rate(concept):.1%} of training images."
    facts += (
        f" It matches '{match}' in the bank."
        if match
        else " No true labels are known for it." * bool(tree.discovered[concept])
    )
    facts += f" Its test AUC is {auc:.3f}." if auc is not None else ""
    suggested, children = report["suggested_names"].get(id), tree.children(concept)
    return join(
        tag("p.lead", tag("b", tree.titles[concept].replace("/", " › "))),
        tag("p", facts),
        (suggested and join(tag("p.quiet", "The text encoder suggests"), markup.words(suggested[:4]))) or None,
        (
            (tag("h4", title), tag(".gallery", map(tile, rows)))
            for title, rows in shown.galleries(concept, 6).items()
            if rows
        ),
        tag("h4", "The classes it goes with"),
        bars((classes[number], share) for number, share in shown.classes(concept)),
        children
        and (
            tag("h4", "Children"),
            tag(".wrap", (tag("button.chip", tree.names[n], send={"concept": tree.ids[n]}) for n in children)),
        ),
    )


def _try_image(workspace: Workspace) -> None:
    file = st.file_uploader("Upload an image to see which concepts fire", max_upload_size=1024)
    for photo in embed_uploads(workspace, [file] if file else []):
        tree, chances = named_tree(workspace), outlook_for(workspace, photo.embedding, []).before.concepts[0]
        firing = np.argsort(-chances)[: max(5, int((chances > 0.5).sum()))]
        links = ((tag("button.link", tree.titles[n], send={"concept": tree.ids[n]}), chances[n]) for n in firing)
        panel("firing", tag(".row", picture(photo.picture, 110, photo.name), tag(".grow", bars(links))))
