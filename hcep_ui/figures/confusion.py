"""A confusion matrix in HTML, whose cells can be clicked."""

import numpy as np
from markupsafe import Markup

from hcep_core.hierarchy.tree import Hierarchy
from hcep_ui.components.markup import tag, with_classes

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
