"""The Evaluate page: where a method goes wrong."""

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.pursuit.metrics import mistake_heights
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.store.parts.evaluation import Evaluation, scored_images
from hcep_core.store.workspace import Workspace
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.widgets import chart, choice, download, image_tile, lead, panel
from hcep_ui.figures import charts

_MOST_GROUPS = 22


def draw_mistakes(workspace: Workspace, evaluation: Evaluation) -> None:
    tree, images, top = workspace.tree, scored_images(workspace)[0], st.container()
    with st.container(horizontal=True):
        method = choice("Method", {name: name for name in evaluation.report["methods"]}, "method", menu=True, width=220)
        levels = {str(n): f"Level {n}" for n in range(1, tree.depth + 1)}
        level = int(choice("Level", levels, "level", menu=True, default=str(min(2, tree.depth)), width=220))
    answers, truth = evaluation.answers[method], evaluation.truth
    said, meant, heights = (
        tree.at_level(answers, level),
        tree.at_level(truth, level),
        mistake_heights(tree, answers, truth),
    )
    with top:
        lead(
            f"{method} makes {counted((heights > 0).sum(), 'mistake')}, "
            f"{(heights == 1).sum():,} of them between siblings. "
            f"At level {level} it is right {(said == meant).mean():.1%} of the time."
        )
    cell = st.query_params.get("cell", "")
    opened = np.flatnonzero([f"{m}-{s}" == cell for m, s in zip(meant, said, strict=True)] if cell else [])
    rows = opened if len(opened) else np.argsort(-heights, kind="stable")[: (heights > 0).sum()]
    title = (
        f"{tree.names[meant[rows[0]]]} taken for {tree.names[said[rows[0]]]}" if len(opened) else "The worst mistakes"
    )
    tiles = (
        image_tile(
            images,
            evaluation.rows[n],
            92,
            tree.names[truth[n]],
            tag(".bad", f"→ {tree.names[answers[n]]}") if heights[n] else None,
            send={"page": "Explain", "test": int(evaluation.rows[n])},
        )
        for n in rows[:16]
    )
    left, right = st.columns([1.4, 1], gap="medium")
    with left:
        panel("confusion", _confusion(workspace, meant, said, cell))
        pairs, counts = np.unique(np.column_stack([meant, said]), axis=0, return_counts=True)
        cells = [
            {"true": tree.titles[m], "answer": tree.titles[s], "images": int(n)}
            for (m, s), n in zip(pairs, counts, strict=True)
        ]
        download("CSV", "confusion.csv", cells.copy)
        by_level = [
            {"level": n, "accuracy": value, "method": name}
            for name, scores in evaluation.report["methods"].items()
            for n, value in enumerate(scores["by_level"], 1)
        ]
        chart(charts.lines(by_level, "level", "accuracy", "method", SOLVERS, yaxis_tickformat=".0%"), "by-level")
    with right:
        heading = tag("h4", title, tag("span.quiet", " · click one to explain it"))
        panel("mistakes", len(rows) > 0 and heading, tag(".gallery", tiles))


def _confusion(workspace: Workspace, meant: np.ndarray, said: np.ndarray, chosen: str) -> Markup:
    names, everyone = workspace.tree.names, np.union1d(meant, said)
    trouble = np.bincount(np.concatenate([meant[meant != said], said[meant != said]]), minlength=len(names))
    groups = np.sort(everyone[np.argsort(-trouble[everyone], kind="stable")[:_MOST_GROUPS]]).tolist()

    def cell(true: int, answer: int) -> Markup:
        count, key = int((said[meant == true] == answer).sum()), f"{true}-{answer}"
        if not count:
            return tag("td", tag("span", style="background:var(--wash)"))
        strength = 15 + 60 * (count / (meant == true).sum()) ** 0.5
        colour = (
            f"background:color-mix(in srgb,var(--{'blue' if true == answer else 'orange'}) {strength:.0f}%,transparent)"
        )
        hint = f"{names[true]} taken for {names[answer]}"
        return tag(
            "td", tag("button" + ".chosen" * (key == chosen), count, send={"cell": key}, style=colour, title=hint)
        )

    head = tag("thead", tag("tr", tag("td"), (tag("th", names[group][:20]) for group in groups)))
    body = tag(
        "tbody", (tag("tr", tag("th", names[true][:20]), (cell(true, answer) for answer in groups)) for true in groups)
    )
    note = f" The {len(groups)} most confused of {len(everyone)} are shown." * (len(groups) < len(everyone))
    matrix = tag("table.matrix", head, body, style=f"--cell:{min(46, 400 // len(groups))}px")
    return tag(
        ".scroll",
        tag("p.quiet", f"Rows are true and columns are answers; click a cell.{note}"),
        matrix,
        style="max-height:none",
    )
