"""The Evaluate page: where a method goes wrong."""

from functools import partial

import numpy as np
import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import line_figure
from hcep_core.figures.style import PERCENT_AXIS
from hcep_core.pursuit.metrics import mistake_heights, score_without_note
from hcep_core.pursuit.solvers.registry import SOLVERS
from hcep_core.store.results import scored_images
from hcep_core.tasks.evaluate import answers_of, leaked_in
from hcep_core.tasks.held_out import pursuit_measure
from hcep_core.tasks.types import Evaluation, Hierarchy, Workspace
from hcep_ui.components.markup import counted, tag, with_classes
from hcep_ui.components.widgets import chart, choice, download, first_few, image_tile, lead, panel

# MERGED A confusion matrix in HTML, whose cells can be clicked.
_MOST_GROUPS = 22
_LONGEST_NAME = 20


def cell_key(true: int, answer: int) -> str:
    """How the URL names a cell."""
    return f"{true}-{answer}"


def confusion_matrix(tree: Hierarchy, meant: np.ndarray, said: np.ndarray, chosen: str) -> Markup:
    """From each image's true node and the node answered, both (n,). ``chosen`` is a cell's key."""
    everyone = np.union1d(meant, said)
    groups = _most_confused(tree, everyone, meant, said)
    titles = [tag("th", tree.names[group][:_LONGEST_NAME]) for group in groups]
    head = tag("thead", tag("tr", tag("td"), titles))
    rows = []
    for true, title in zip(groups, titles, strict=True):
        answers = said[meant == true]
        rows.append(tag("tr", title, [_cell(tree, true, answer, answers, chosen) for answer in groups]))
    matrix = tag("table.matrix", head, tag("tbody", rows), style=f"--cell:{min(46, 400 // len(groups))}px")

    note = "Rows are true and columns are answers; click a cell."
    if len(groups) < len(everyone):
        note += f" The {len(groups)} most confused of {len(everyone)} are shown."
    return tag(".scroll", tag("p.quiet", note), matrix, style="max-height:none")


def _most_confused(tree: Hierarchy, groups: np.ndarray, meant: np.ndarray, said: np.ndarray) -> list[int]:
    wrong = meant != said
    trouble = np.bincount(np.concatenate([meant[wrong], said[wrong]]), minlength=len(tree))
    worst_first = groups[np.argsort(-trouble[groups], kind="stable")]
    return sorted(worst_first[:_MOST_GROUPS].tolist())


def _cell(tree: Hierarchy, true: int, answer: int, answers: np.ndarray, chosen: str) -> Markup:
    """``answers`` are those for all the images of the row."""
    count = int((answers == answer).sum())
    if not count:
        return tag("td", tag("span", style="background:var(--wash)"))
    key = cell_key(true, answer)
    hue = "blue" if true == answer else "orange"
    strength = 15 + 60 * (count / len(answers)) ** 0.5
    button = tag(
        with_classes("button", chosen=key == chosen),
        count,
        send={"cell": key},
        style=f"background:color-mix(in srgb,var(--{hue}) {strength:.0f}%,transparent)",
        title=f"{tree.names[true]} taken for {tree.names[answer]}",
    )
    return tag("td", button)


# MERGED The Evaluate page: where a method goes wrong.
_MOST_TILES = 16


def draw_mistakes(workspace: Workspace, evaluation: Evaluation) -> None:
    tree = workspace.tree
    top = st.container()
    methods = {method: method for method in evaluation.report["methods"]}
    levels = {str(level): f"Level {level}" for level in range(1, tree.depth + 1)}
    with st.container(horizontal=True):
        method = choice("Method", methods, "method", menu=True, resets=("cell",), width=220)
        level = int(
            choice("Level", levels, "level", menu=True, default=str(min(2, tree.depth)), resets=("cell",), width=220)
        )

    with st.spinner("Preparing the method"):
        answers = answers_of(workspace, evaluation, method)
    said = tree.at_level(answers, level)
    meant = tree.at_level(evaluation.truth, level)
    heights = mistake_heights(tree, answers, evaluation.truth)
    n_mistakes = int(np.count_nonzero(heights))
    n_near = np.count_nonzero((answers != evaluation.truth) & (tree.parents[answers] == tree.parents[evaluation.truth]))
    measure = pursuit_measure(workspace)
    with top:
        lead(
            f"{method} makes {counted(n_mistakes, 'mistake')}, {n_near:,} of them between siblings. "
            f"At level {level} its {measure} is {(said == meant).mean():.1%}."
        )
        if note := score_without_note(said == meant, leaked_in(workspace, evaluation), measure):
            st.caption(note)

    cell = st.query_params.get("cell", "")
    left, right = st.columns([1.4, 1], gap="medium")
    with left:
        panel("confusion", confusion_matrix(tree, meant, said, cell))
        download("CSV", "confusion.csv", partial(_confusion_rows, tree, meant, said))
        _draw_levels(evaluation, measure)

    shown = _in_cell(meant, said, cell)
    if shown:
        true, answer = meant[shown[0]], said[shown[0]]
        title = tree.names[true] + (", answered rightly" if true == answer else f" taken for {tree.names[answer]}")
    else:
        title = "The worst mistakes"
        shown = np.argsort(-heights, kind="stable")[:n_mistakes].tolist()
    heading = tag("h4", title, tag("span.quiet", " · click one to explain it")) if shown else None
    first, more = first_few(shown, "mistakes", _MOST_TILES)
    tiles = [_tile(workspace, evaluation, method, position, answers[position]) for position in first]
    with right:
        panel("mistakes", heading, tag(".gallery", tiles), more)


def _in_cell(meant: np.ndarray, said: np.ndarray, cell: str) -> list[int]:
    """The positions of the test images in a cell of the confusion matrix."""
    if not cell:
        return []
    pairs = zip(meant, said, strict=True)
    return [position for position, (true, answer) in enumerate(pairs) if cell_key(true, answer) == cell]


def _tile(workspace: Workspace, evaluation: Evaluation, method: str, position: int, answer: int) -> Markup:
    names = workspace.tree.names
    images, _ = scored_images(workspace)
    row = int(evaluation.rows[position])
    true = evaluation.truth[position]
    mistake = tag(".bad", f"→ {names[answer]}") if answer != true else None
    return image_tile(images, row, 92, names[true], mistake, send={"page": "Explain", "test": row, "method": method})


def _confusion_rows(tree: Hierarchy, meant: np.ndarray, said: np.ndarray) -> list[dict[str, object]]:
    pairs, counts = np.unique(np.column_stack([meant, said]), axis=0, return_counts=True)
    return [
        {"true": tree.titles[true], "answer": tree.titles[answer], "images": int(count)}
        for (true, answer), count in zip(pairs, counts, strict=True)
    ]


def _draw_levels(evaluation: Evaluation, measure: str) -> None:
    lines = {method: list(enumerate(scores["by_level"], 1)) for method, scores in evaluation.report["methods"].items()}
    chart(line_figure(lines, "level", measure, order=SOLVERS, yaxis=PERCENT_AXIS), "by-level")
