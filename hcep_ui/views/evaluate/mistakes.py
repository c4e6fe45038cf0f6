"""The Evaluate page's views of single images: one method's mistakes, and those that a second run fixes or makes."""

import json
from collections import Counter
from functools import partial

import streamlit as st
from markupsafe import Markup

from hcep_core.figures.charts import level_lines
from hcep_core.runtime.errors import HcepError
from hcep_core.tasks.compare import ChangedAnswer, Comparison, compare_runs, own_baseline, quick_runs_in, verdict
from hcep_core.tasks.evaluate import describe_leaks, find_mistakes, own_evaluation
from hcep_core.tasks.held_out import pursuit_measure, scored_images
from hcep_core.tasks.labels.predictions import OWN_MODEL
from hcep_core.tasks.types import DEFAULT_METHOD, Evaluation, Hierarchy, Workspace
from hcep_core.tasks.workspaces import list_workspaces, read_workspace
from hcep_ui.components.markup import counted, join, markdown, tag, with_classes
from hcep_ui.components.widgets import (
    chart,
    choice,
    download,
    first_few,
    image_tile,
    lead,
    level_menu,
    own_answer,
    panel,
)

_MISTAKES_AT_FIRST = 16
_CHANGES_AT_FIRST = 20
_MOST_GROUPS = 22
_LONGEST_NAME = 20

Confusions = Counter[tuple[int, int]]
"""The number of images for each pair of a true node and the node answered."""


def draw_mistakes(workspace: Workspace, evaluation: Evaluation) -> None:
    tree = workspace.tree
    top = st.container()
    own = own_evaluation(workspace, evaluation)
    methods = ({OWN_MODEL: "Your model"} if own else {}) | {method: method for method in evaluation.report["methods"]}
    with st.container(horizontal=True):
        method = choice("Method", methods, "method", menu=True, resets=("cell",), width=220)
        level = level_menu("Level", tree, min(2, tree.depth), resets=("cell",))
    if own and method == OWN_MODEL:
        if n_left_out := len(evaluation.rows) - len(own.rows):
            st.caption(f"Test images for which it names none of these classes are left out: {n_left_out:,}.")
        evaluation = own

    truth = evaluation.truth
    with st.spinner("Preparing the method"):
        answers, mistakes = find_mistakes(workspace, evaluation, method)
    true_nodes = tree.at_level(truth, level)
    answered_nodes = tree.at_level(answers, level)
    n_between_siblings = (tree.parents[answers[mistakes]] == tree.parents[truth[mistakes]]).sum()
    measure = pursuit_measure(workspace)
    with top:
        lead(
            f"{methods[method]} makes {counted(len(mistakes), 'mistake')}, {n_between_siblings:,} of them between "
            f"siblings. At level {level} its {measure} is {(answered_nodes == true_nodes).mean():.1%}."
        )
        if note := describe_leaks(workspace, evaluation, answered_nodes == true_nodes):
            st.caption(note)

    cells = list(zip(true_nodes.tolist(), answered_nodes.tolist(), strict=True))
    chosen = st.query_params.get("cell", "")
    left, right = st.columns([1.4, 1], gap="medium")
    with left:
        panel("confusion", _confusion_matrix(tree, Counter(cells), chosen))
        download("CSV", "confusion.csv", partial(_confusion_rows, tree, Counter(cells)))
        chart(level_lines(evaluation.report["methods"], measure), "by-level")

    def tile(position: int) -> Markup:
        true, answer = truth[position], answers[position]
        row = int(evaluation.rows[position])
        if method == OWN_MODEL:
            caption = own_answer(workspace, row)
            return image_tile(
                workspace.images, row, 92, tree.names[true], caption, send={"page": "Explain", "row": row}
            )
        return _tile(workspace, row, tree.names[true], f"→ {tree.names[answer]}" if answer != true else "", method)

    in_cell = [position for position, cell in enumerate(cells) if cell_key(*cell) == chosen]
    title = _cell_title(tree, *cells[in_cell[0]]) if in_cell else "The worst mistakes"
    if listed := in_cell or mistakes:
        heading = tag("h4", title, tag("span.quiet", " · click one to explain it"))
        with right:
            panel("mistakes", heading, first_few(".gallery", listed, tile, "mistakes", _MISTAKES_AT_FIRST))


def _tile(workspace: Workspace, row: int, label: str, wrong: str, method: str | None = None) -> Markup:
    """A test image that opens on the Explain page."""
    images, _ = scored_images(workspace)
    link = {"page": "Explain", "test": row, "method": method}
    return image_tile(images, row, 92, label, tag(".bad", wrong) if wrong else None, send=link)


def cell_key(true: int, answer: int) -> str:
    """How the URL names a cell of the confusion matrix."""
    return f"{true}-{answer}"


def _cell_title(tree: Hierarchy, true: int, answer: int) -> str:
    return tree.names[true] + (", answered rightly" if true == answer else f" taken for {tree.names[answer]}")


def _confusion_matrix(tree: Hierarchy, counts: Confusions, chosen: str) -> Markup:
    """In HTML, so that its cells can be clicked. ``chosen`` is a cell's key."""
    n_images: Counter[int] = Counter()
    n_confused: Counter[int] = Counter()
    for (true, answer), count in counts.items():
        n_images[true] += count
        for node in (true, answer):
            n_confused[node] += count if true != answer else 0
    groups = sorted(sorted(n_confused, key=lambda node: (-n_confused[node], node))[:_MOST_GROUPS])

    def cell(true: int, answer: int) -> Markup:
        count = counts[true, answer]
        if not count:
            return tag("td", tag("span", style="background:var(--wash)"))
        hue = "blue" if true == answer else "orange"
        strength = 15 + 60 * (count / n_images[true]) ** 0.5
        button = tag(
            with_classes("button", chosen=cell_key(true, answer) == chosen),
            count,
            send={"cell": cell_key(true, answer)},
            style=f"background:color-mix(in srgb,var(--{hue}) {strength:.0f}%,transparent)",
            title=_cell_title(tree, true, answer),
        )
        return tag("td", button)

    titles = {group: tag("th", tree.names[group][:_LONGEST_NAME]) for group in groups}
    head = tag("thead", tag("tr", tag("td"), titles.values()))
    rows = [tag("tr", titles[true], [cell(true, answer) for answer in groups]) for true in groups]
    matrix = tag("table.matrix", head, tag("tbody", rows), style=f"--cell:{min(46, 400 // len(groups))}px")
    note = "Rows are labels and columns are answers; click a cell."
    if len(groups) < len(n_confused):
        note += f" The {len(groups)} most confused of {len(n_confused)} are shown."
    return tag(".scroll", tag("p.quiet", note), matrix, style="max-height:none")


def _confusion_rows(tree: Hierarchy, counts: Confusions) -> list[dict[str, object]]:
    return [
        {"true": tree.titles[true], "answer": tree.titles[answer], "images": count}
        for (true, answer), count in sorted(counts.items())
    ]


def draw_comparison(workspace: Workspace) -> None:
    """This workspace beside another, or two of its own runs."""
    top = st.container()
    names = {summary["name"]: summary["name"] for summary in list_workspaces() if "error" not in summary}
    own_runs = quick_runs_in(workspace)
    menu = partial(choice, menu=True, width=300)
    with st.container(horizontal=True):
        name = menu("First: workspace", names, "with", default=workspace.name, resets=("first",), width=240)
        other = read_workspace(name)
        default = own_baseline(own_runs) if name == workspace.name else DEFAULT_METHOD
        first = menu("First: run", quick_runs_in(other), "first", default=default)
        second = menu("Second: run of this workspace", own_runs, "second")

    def compare() -> Comparison:
        with st.spinner("Answering the test images"):
            return compare_runs(f"{name}:{first}", f"{workspace.name}:{second}")

    try:
        comparison = workspace.remember(("comparison", name, json.dumps(other.manifest), first, second), compare)
    except HcepError as error:
        st.info(markdown(error))
        return
    with top:
        lead(_summary(comparison))
    for note in comparison["notes"]:
        st.caption(markdown(note))
    changes = {"fixed": comparison["fixed"], "broken": comparison["broken"]}
    for column, kind in zip(st.columns(2, gap="medium"), changes, strict=True):
        with column:
            panel(kind, _changed_images(workspace, kind, changes[kind]))
    download("CSV", "comparison.csv", lambda: [{"change": kind, **row} for kind in changes for row in changes[kind]])


def _summary(comparison: Comparison) -> Markup:
    low, high = comparison["interval"]
    return join(
        f"On {counted(comparison['n_images'], 'test image')}, the second fixes ",
        tag("b", f"{comparison['n_fixed']:,}"),
        " and breaks ",
        tag("b", f"{comparison['n_broken']:,}"),
        f". The {comparison['measure']} goes from {comparison['first']['accuracy']:.1%} to "
        f"{comparison['second']['accuracy']:.1%} (95% interval of the change: {100 * low:+.1f} to {100 * high:+.1f} "
        f"points). {verdict(comparison)}",
    )


def _changed_images(workspace: Workspace, kind: str, changes: list[ChangedAnswer]) -> Markup:
    def tile(change: ChangedAnswer) -> Markup:
        label = change["label"].rpartition("/")[2]
        wrong = (change["first"] if kind == "fixed" else change["second"]).rpartition("/")[2]
        return _tile(workspace, change["row"], label, f"not {wrong}")

    heading = tag("h4", f"{kind.capitalize()} by the second", tag("span.quiet", f" · {len(changes):,}"))
    return join(heading, first_few(".gallery", changes, tile, kind, _CHANGES_AT_FIRST))
