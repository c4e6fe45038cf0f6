"""The Geometry page's playground: the ideal construction of Appendix C."""

from functools import lru_cache

import streamlit as st

from hcep_core.errors import HcepError
from hcep_core.pursuit.synthetic import Construction, RecoveryPoint, recover
from hcep_ui.components.markup import markdown
from hcep_ui.components.widgets import chart, download, lead
from hcep_ui.figures.charts import method_lines

_SAMPLES = 300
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
    return Construction(
        branching=first.slider("Branching", 2, 8, 3),
        depth=first.slider("Depth", 1, 8, 5),
        dimension=second.slider("Dimension", 3, 128, 50),
        angle=second.slider("First half-angle (degrees)", 5, 89, 85),
        decay=third.slider("Decay of the angle", 0.1, 1.0, 0.4),
        noise=third.select_slider("Noise variance", _NOISES, 1e-5, "{:g}".format),
        orientation="random" if first.toggle("Turn each simplex at random") else "svd",
    )


@lru_cache(64)
def _recover(settings: Construction) -> list[RecoveryPoint]:
    return recover(settings, limit=_SAMPLES)
