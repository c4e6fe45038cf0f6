"""The Geometry page's playground: the ideal construction of Appendix C."""

from functools import lru_cache

import streamlit as st

from hcep_core.figures.charts import method_lines
from hcep_core.pursuit.synthetic import Construction, RecoveryPoint, recover
from hcep_core.runtime.errors import HcepError
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import chart, choice, download, lead, slider

_SAMPLES = 300
_DECAYS = [hundredths / 100 for hundredths in range(10, 101)]
_NOISES = (0.0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)


def draw() -> None:
    top = st.container()
    try:
        points = _recover(_choose_construction())
    except HcepError as error:
        top.warning(markdown(error))
        return
    with top:
        final = {point["method"]: point["recall"] for point in points}
        lead(
            f"On a made-up ideal tree, exact recovers {final['exact']:.0%} of each path, Hierarchical OMP "
            f"{final['hierarchical-omp']:.0%} and flat OMP {final['omp']:.0%}."
        )
        for column, measure in zip(st.columns(2), ("precision", "recall"), strict=True):
            with column:
                chart(method_lines(points, "sparsity", measure, yaxis_range=[0, 1.05]), measure)
    download("CSV", "playground.csv", lambda: points)


def _choose_construction() -> Construction:
    first, second, third = st.columns(3, gap="large")
    with first:
        branching = slider("Branching", range(2, 9), "branching", 3)
        depth = slider("Depth", range(1, 9), "levels", 5)
        turns = choice("Simplices", {"svd": "As constructed", "random": "Turned at random"}, "turn")
    with second:
        dimension = slider("Dimension", range(3, 129), "dimension", 50)
        angle = slider("First half-angle (degrees)", range(5, 90), "angle", 85)
    with third:
        decay = slider("Decay of the angle", _DECAYS, "decay", 0.4)
        noise = slider("Noise variance", _NOISES, "noise", 1e-5, "{:g}".format)
    return Construction(
        branching=branching,
        depth=depth,
        dimension=dimension,
        angle=angle,
        decay=decay,
        noise=noise,
        orientation="random" if turns == "random" else "svd",
    )


@lru_cache(64)
def _recover(settings: Construction) -> list[RecoveryPoint]:
    return recover(settings, limit=_SAMPLES)
