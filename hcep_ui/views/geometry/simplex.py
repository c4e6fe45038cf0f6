"""The Geometry page: whether children form a regular simplex, and whether paths can be recovered."""

import numpy as np
import streamlit as st

from hcep_core.pursuit.geometry import Geometry, Recovery
from hcep_core.store.workspace import Workspace
from hcep_ui.components.widgets import chart, data_table, lead
from hcep_ui.figures.charts import histograms
from hcep_ui.views.geometry.verdict import against_chance


def draw(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    if np.isnan(real.irregularities).all():
        lead("Every group has two children, and two points are always a regular simplex.")
        (beside,) = st.columns(1)
    else:
        _summarise(real, control)
        left, beside = st.columns(2)
        samples = {"this tree": real.irregularities, "shuffled": control.irregularities}
        with left:
            chart(histograms(samples, "distance of a node's children from a regular simplex"), "simplex")

    recovery, shuffled = workspace.remember("recovery", lambda: (real.recovery(), control.recovery()))
    with beside:
        _draw_recovery(recovery, shuffled)
    data_table("recovery", _coherence_rows(workspace, real, control) + _recovery_rows(recovery, shuffled))

    needed = real.dimension_needed()
    width = workspace.pursuit.width
    st.caption(
        f"Depth plus branching asks for {needed} dimensions and there are {width}, so the depth-dimension condition "
        f"{'holds' if width >= needed else 'fails'}. Recovery is measured on {len(recovery['flat'])} paths. "
        "Two lone siblings' atoms are exact negatives, which alone makes the coherence and the coefficient at least 1."
    )


def _summarise(real: Geometry, control: Geometry) -> None:
    ours = np.nanmean(real.irregularities)
    chance = np.nanmean(control.irregularities)
    lead(
        f"Children's cosines miss a regular simplex's by {ours:.2f}, against {chance:.2f} with shuffled leaves: ",
        against_chance(ours, chance, len(real.tree.leaves)),
        ".",
    )


def _draw_recovery(ours: Recovery, shuffled: Recovery) -> None:
    samples = {
        "within the subtree": ours["restricted"],
        "the same, shuffled": shuffled["restricted"],
        "all atoms": ours["flat"],
    }
    chart(histograms(samples, "exact recovery coefficient of a path (under 1 guarantees it)"), "recovery")


def _coherence_rows(workspace: Workspace, real: Geometry, control: Geometry) -> list[dict[str, object]]:
    ours, shuffled = workspace.remember("coherence", lambda: (real.coherence(), control.coherence()))
    return [
        _row("Largest cosine of two atoms (coherence)", ours["largest"], shuffled["largest"]),
        _row("An atom's largest cosine, on average", ours["typical"], shuffled["typical"]),
    ]


def _recovery_rows(ours: Recovery, shuffled: Recovery) -> list[dict[str, object]]:
    def medians(among: str, real: np.ndarray, control: np.ndarray) -> dict[str, object]:
        return _row(f"Median recovery coefficient, {among}", float(np.median(real)), float(np.median(control)))

    return [
        medians("all atoms", ours["flat"], shuffled["flat"]),
        medians("within the subtree", ours["restricted"], shuffled["restricted"]),
    ]


def _row(measure: str, ours: float, shuffled: float) -> dict[str, object]:
    return {"measure": measure, "this tree": ours, "shuffled": shuffled}
