"""The Geometry page: whether each step is orthogonal to its parent."""

from collections.abc import Mapping

import numpy as np
import streamlit as st

from hcep_core.figures.curves import line_figure
from hcep_core.pursuit.geometry import Geometry
from hcep_core.store.workspace import Workspace
from hcep_ui.components.widgets import chart, choice, lead
from hcep_ui.figures.charts import histograms
from hcep_ui.views.geometry.verdict import against_chance


def draw(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    ours = np.abs(real.parent_cosines).mean()
    chance = np.abs(control.parent_cosines).mean()
    lead(
        f"A step's mean absolute cosine with its parent is {ours:.3f}, against {chance:.3f} with shuffled leaves: ",
        against_chance(ours, chance, len(real.tree.leaves)),
        ".",
    )
    cosines = {"this tree": real.parent_cosines, "shuffled": control.parent_cosines, "non-parents": real.other_cosines}
    depths = real.tree.depths[real.children]
    left, right = st.columns([3, 2])
    with right:
        _draw_means(cosines, depths)
    with left:
        _draw_spread(cosines, depths)
    st.caption(
        "A parent is the mean of its children, so the signed mean is near zero for any tree. The spread is what tells."
    )


def _draw_means(cosines: Mapping[str, np.ndarray], depths: np.ndarray) -> None:
    levels = np.unique(depths).tolist()
    lines = {}
    for name, values in cosines.items():
        lines[name] = [(level, float(np.abs(values[depths == level]).mean())) for level in levels]
    chart(line_figure(lines, "level", "mean absolute cosine", order=("this tree", "non-parents")), "by-level")


def _draw_spread(cosines: Mapping[str, np.ndarray], depths: np.ndarray) -> None:
    above_menu = st.container()
    levels = {"all": "All levels"} | {str(depth): f"Level {depth}" for depth in np.unique(depths)}
    level = choice("Level", levels, "depth", menu=True, width=200)
    if level != "all":
        cosines = {name: values[depths == int(level)] for name, values in cosines.items()}
    with above_menu:
        chart(histograms(cosines, "cos(child − parent, parent)"), "cosines")
