"""The Intervene page: the whole test set."""

from typing import Any

import numpy as np
import streamlit as st

from hcep_core.concepts.curves import ORDERS, SCOPES, correctable, intervention_curve, single_gains
from hcep_core.workspace.concept_store import load_model, named_tree
from hcep_core.workspace.intervening import apply_to_test_set
from hcep_core.workspace.workspace import Workspace
from hcep_ui.figures.charts import lines
from hcep_ui.markup import join, points, tag
from hcep_ui.views.concept_controls import Clicks, concept_rows, search_box, switch
from hcep_ui.widgets import chart, choice, download, gallery, lead, panel

_LABELS = {"m": "model", "c": "correct", "y": "on", "n": "off"}
_MODELS = {"deep-hicem": "Deep-HiCEM", "hicem": "HiCEM", "cem": "CEM"}
_MOST_GAINS = 300


def _gains(workspace: Workspace) -> dict[int, float]:
    model = load_model(workspace)
    if len(model.network.tree) > _MOST_GAINS:
        return {}
    return workspace.remember(
        "gains", lambda: single_gains(model.testers["deep-hicem"], model.test_truth, model.test_classes)
    )


def draw_toggles(workspace: Workspace) -> None:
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

    def many(label: str, concepts: list[int], letter: str = "c", style: str = "chip") -> Any:
        usable = [str(n) for n in concepts if n in known or letter != "c"]
        return bool(usable) and tag(f"button.{style}", label, send={"add": "-".join(usable) + letter})

    def cells(concept: int) -> tuple[Any, Any]:
        note: Any = "" if concept in known else "no true labels: forcing only"
        if concept in gains:
            note = f"alone: {points(gains[concept])} points"
            if gains[concept] < 0:
                note = tag("button.bad", f"harmful, {note} →", send={"page": "Discover", "concept": tree.ids[concept]})
        family = tree.subtree(concept) if concept in tree.parents else []
        subtree = family and many("correct subtree", family, style="link.quiet")
        return note, (
            subtree,
            switch(
                concept,
                tree.names[concept],
                _LABELS,
                actions.get(concept, "model"),
                off="" if concept in known else "c",
            ),
        )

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
        rows = concept_rows(workspace, cells, lambda top: bool(tree.children(top)))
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


def _curve(workspace: Workspace, name: str, scope: str, order: str, error_rate: float) -> dict[int, float]:
    model = load_model(workspace)
    tester = model.testers[name]
    return workspace.remember(
        ("curve", name, scope, order, error_rate),
        lambda: intervention_curve(
            tester, model.data.truth(tester.tree)[model.data.test], model.test_classes, scope, order, error_rate
        ),
    )


def draw_curves(workspace: Workspace) -> None:
    top = st.container()
    with st.container(horizontal=True, gap="large"):
        scope = choice(
            "Concepts", {s: s.capitalize() for s in SCOPES}, "scope", default="all", label_visibility="visible"
        )
        order = choice("Order, on the left", {o: o.capitalize() for o in ORDERS}, "order", label_visibility="visible")
        error_rate = st.slider("How often the corrector is wrong", 0, 50, 0, 5, "%d%%", width=260) / 100
    with top, st.spinner("Correcting every test image"):
        by_model = {label: _curve(workspace, name, scope, order, error_rate) for name, label in _MODELS.items()}
        by_order = {other: _curve(workspace, "deep-hicem", scope, other, error_rate) for other in ORDERS}
    curve = by_order[order]
    rows = [
        {"concepts corrected": n, "accuracy": a, "line": name}
        for name, c in (by_model | by_order).items()
        for n, a in c.items()
    ]
    with top:
        if len(curve) == 1:
            return lead(
                "None of these concepts has true labels, so none can be corrected. They can still be forced on or off."
            )
        few = min(3, max(curve))
        lead(
            f"Correcting {max(curve)} concepts takes Deep-HiCEM from {curve[0]:.1%} to ",
            tag("b", f"{curve[max(curve)]:.1%}"),
            f". {few} suggested ones reach {by_order['suggested'][few]:.1%}, and "
            f"{few} random ones {by_order['random'][few]:.1%}.",
        )
        for column, names in zip(st.columns(2), (by_model, by_order), strict=True):
            with column:
                shown = [row for row in rows if row["line"] in names]
                chart(
                    lines(shown, "concepts corrected", "accuracy", "line", height=400, yaxis_tickformat=".0%"),
                    f"curve-{next(iter(names))}",
                )
    download("CSV", "curves.csv", rows.copy)
    st.caption(
        "The left chart compares the models; the right, the orders for Deep-HiCEM. "
        "Only concepts with true labels are corrected."
    )
