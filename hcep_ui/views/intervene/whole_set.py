"""The Intervene page: the whole test set."""

from functools import cache, partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.concepts.interventions.curves import correctable, single_gains
from hcep_core.concepts.tree import ConceptTree
from hcep_core.store.parts.concepts import load_model, named_tree
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.intervening import apply_to_test_set
from hcep_ui.components.markup import join, points, tag
from hcep_ui.components.widgets import download, gallery, lead, panel
from hcep_ui.views.intervene.controls import Clicks, concept_rows, search_box, switch

_LABELS = {"m": "model", "c": "correct", "y": "on", "n": "off"}
_MOST_GAINS = 300


def _gains(workspace: Workspace) -> dict[int, float]:
    model = load_model(workspace)
    if len(model.network.tree) > _MOST_GAINS:
        return {}
    return workspace.remember(
        "gains", lambda: single_gains(model.testers["deep-hicem"], model.test_truth, model.test_classes)
    )


def _many(known: set[int], label: str, concepts: list[int], style: str = "chip") -> Markup | None:
    """A button that corrects those of some concepts that have true labels."""
    usable = [str(concept) for concept in concepts if concept in known]
    return tag(f"button.{style}", label, send={"add": "-".join(usable) + "c"}) if usable else None


def _controls(
    tree: ConceptTree, known: set[int], gains: dict[int, float], concept: int, action: str
) -> tuple[str, Markup]:
    """A concept's note, and its buttons."""
    note = "" if concept in known else "no true labels: forcing only"
    if concept in gains:
        note = f"alone: {points(gains[concept])} points"
        if gains[concept] < 0:
            note = tag("button.bad", f"harmful, {note} →", send={"page": "Discover", "concept": tree.ids[concept]})
    subtree = _many(known, "correct subtree", tree.subtree(concept), "link.quiet") if concept in tree.parents else None
    return note, join(
        subtree, switch(concept, tree.names[concept], _LABELS, action, off="" if concept in known else "c")
    )


def draw(workspace: Workspace) -> None:
    model, tree, clicks, gains = (
        load_model(workspace),
        named_tree(workspace),
        Clicks(workspace, "all", "mcyn"),
        _gains(workspace),
    )
    known = set(workspace.remember("correctable", lambda: correctable(tree, model.test_truth)))
    actions = {concept: action for concept, action in clicks.actions.items() if action != "correct" or concept in known}
    result = apply_to_test_set(workspace, list(actions.items()))
    before, after = result["before"]["accuracy"], result["after"]["accuracy"]

    controls = workspace.remember("test set controls", lambda: cache(partial(_controls, tree, known, gains)))
    many = partial(_many, known)
    lead(
        f"On {result['n_test']:,} test images, accuracy is ",
        tag("b", f"{after:.1%}"),
        f" with {len(actions)} of the concepts set, against {before:.1%} unaided."
        if actions
        else " unaided. Correct a concept to move it.",
    )
    left, right = st.columns([1.5, 1], gap="medium")
    with left:
        search_box(workspace)
        levels = [
            many("provided" if not n else f"level {n + 1}", [*range(level.start, level.stop)])
            for n, level in enumerate(tree.levels)
        ]
        groups = tag(
            ".wrap",
            "Correct:",
            many("everything", [*range(len(tree))]),
            many("discovered", np.flatnonzero(tree.discovered).tolist()),
            levels,
        )
        rows = concept_rows(
            workspace, lambda n: controls(n, actions.get(n, "model")), lambda top: bool(tree.children(top))
        )
        panel("switches", groups, tag("p"), rows, on_click=clicks.handle)
    with right:
        with st.container(horizontal=True, vertical_alignment="center"):
            clicks.buttons()
            state = {"workspace": workspace.name, "settings": {tree.titles[c]: action for c, action in actions.items()}}
            files = {key: result[key] for key in ("fixed", "broken")}
            download(
                "JSON",
                "test-set.json",
                lambda: state | result | {k: [*map(workspace.images.file, v)] for k, v in files.items()},
            )
        change = tag("span.lead" + (".bad" if after < before else ".good"), f" {points(after - before)} points")
        outcomes = (
            join(tag("h4", f"{len(rows)} {key}"), gallery(workspace.images, rows[:12], 70, "Intervene"))
            for key, rows in files.items()
        )
        panel(
            "accuracy",
            tag(".card", tag("p.quiet", "Test accuracy"), tag("span.big", f"{after:.1%}"), bool(actions) and change),
            outcomes if actions else tag("p.quiet", "The images that a setting fixes or breaks will appear here."),
        )
        gain_rows = [{"concept": tree.titles[concept], "gain": gain} for concept, gain in gains.items()]
        download("Each concept's gain, as CSV", "gains.csv", gain_rows.copy)
