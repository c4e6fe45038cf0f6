"""The Geometry page: the measurements."""

from collections.abc import Callable
from functools import partial

import numpy as np
import streamlit as st

from hcep_core.figures.cones import cone_figure
from hcep_core.pursuit.geometry import Geometry
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.browsing import node_exemplars
from hcep_core.tasks.measuring import geometries
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import counted, tag
from hcep_ui.components.svg_download import svg_download
from hcep_ui.components.widgets import chart, choice, data_table, image_tile, lead, navigate, node_link, panel, views
from hcep_ui.figures import charts, spaces
from hcep_ui.views.geometry import playground
from hcep_ui.views.geometry.map import draw_map


def draw(workspace: Workspace) -> None:
    measured = {
        "Orthogonality": _orthogonality,
        "Cones": _cones,
        "Simplex and recovery": _simplex,
        "Worst placed": _worst,
    }
    shown = {label: partial(_measured, view, workspace) for label, view in measured.items()}
    views(shown | {"Map": partial(draw_map, workspace), "Playground": playground.draw})


def _measured(view: Callable[[Workspace, Geometry, Geometry], None], workspace: Workspace) -> None:
    real, control = geometries(workspace)
    if not len(real.groups):
        lead("This tree is flat: it has no groups whose shape could be measured.")
        if len(workspace.tree.leaves) > 3:  # induction leaves fewer classes flat
            job_button("Induce a tree from how the classes look", workspace.name, "rearrange", source="induce")
        return
    view(workspace, real, control)
    if real.sampled:
        st.caption(f"The tree is large, so cones and simplices are measured on a sample of {len(real.groups)} groups.")


def _against(real: float, control: float) -> str:
    """For a measure on which less is better."""
    if real < 0.8 * control:
        return "clearly better than chance"
    return "a little better than chance" if real < 0.97 * control else "no better than chance"


def _orthogonality(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    ours, chance = np.abs(real.parent_cosines).mean(), np.abs(control.parent_cosines).mean()
    lead(
        f"A step's mean absolute cosine with its parent is {ours:.3f}, against {chance:.3f} with shuffled leaves: "
        "orthogonality is ",
        tag("b", _against(ours, chance)),
        ".",
    )
    samples = {"this tree": real.parent_cosines, "shuffled": control.parent_cosines, "non-parents": real.other_cosines}
    depths = real.tree.depths[real.children]
    rows = [
        {"level": level, "pairs": name, "mean absolute cosine": float(np.abs(values[depths == level]).mean())}
        for name, values in samples.items()
        for level in np.unique(depths).tolist()
    ]
    left, right = st.columns([3, 2])
    with right:
        chart(charts.lines(rows, "level", "mean absolute cosine", "pairs", ("this tree", "non-parents")), "by-level")
    with left:
        place, levels = st.container(), {"all": "All levels"} | {str(d): f"Level {d}" for d in np.unique(depths)}
        level = choice("Level", levels, "depth", menu=True, width=200)
        kept = {name: values if level == "all" else values[depths == int(level)] for name, values in samples.items()}
        with place:
            chart(charts.histograms(kept, "cos(child − parent, parent)"), "cosines")
    st.caption(
        "A parent is the mean of its children, so the signed mean is near zero for any tree. The spread is what tells."
    )


def _cones(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree, ours, chance = real.tree, real.intrusions.mean(), control.intrusions.mean()
    lead(
        f"A cone holds {ours:.1%} of the nodes that are not its descendants, "
        f"against {chance:.1%} with shuffled leaves: ",
        tag("b", _against(ours, chance)),
        f". {(real.margins > 0).mean():.0%} of cones are clear of their siblings'.",
    )
    left, right = st.columns(2)
    with right:
        groups = {tree.ids[node]: tree.titles[node] for node in real.groups}
        typical = tree.ids[real.groups[np.argmin(np.abs(real.intrusions - 0.03))]]
        node = tree.index[choice("Node", groups, "node", menu=True, default=typical, label_visibility="collapsed")]
        chart(spaces.cone_3d(real, node), "cone")
        svg_download("cone", partial(cone_figure, real, node))
    with left:
        chart(
            spaces.cone_overview(real, control, node),
            "cones",
            lambda nodes: navigate({"node": tree.ids[int(nodes[0])]}),
        )
    cone = real.cone(node)
    intruders = []
    for other in cone.intruders[:12].tolist():
        name, send = f"{tree.names[other]} {cone.angles[other]:.0f}°", {"page": "Hierarchy", "node": tree.ids[other]}
        rows = node_exemplars(workspace, other, 1) if workspace.manifest["n_images"] else []
        intruders.append(
            image_tile(workspace.images, rows[0], 84, name, send=send) if rows else tag("button.chip", name, send=send)
        )
    panel(
        "intruders",
        tag(
            "p",
            node_link(workspace, node),
            f" has a half-angle of {cone.half_angle:.1f}° and {counted(len(cone.intruders), 'intruder')}. ",
            tag(
                "span.quiet", "Angles from its axis are true; bearings around it are approximate. Intruders are orange."
            ),
        ),
        tag(".gallery", intruders),
    )
    series = (
        ("this tree", real, "half_angle"),
        ("shuffled", control, "half_angle"),
        ("most that Proposition 3.2 allows", real, "allowed"),
    )
    schedule = [
        {"level": r["level"], "half-angle": r[key], "line": name} for name, g, key in series for r in g.schedule()
    ]
    left, right = st.columns([2, 3])
    with left:
        chart(charts.lines(schedule, "level", "half-angle", "line", ("this tree", series[2][0])), "schedule")
    with (
        right,
        st.expander(
            f"All cones: mean violation {real.violations.mean():.2f}°, shuffled {control.violations.mean():.2f}°"
        ),
    ):
        columns = {
            "half-angle": real.half_angles,
            "inside": real.intrusions,
            "violation": real.violations,
            "margin": real.margins,
        }
        data_table(
            "cones",
            [
                {"node": tree.titles[g]} | {k: float(v[n]) for k, v in columns.items()}
                for n, g in enumerate(real.groups)
            ],
        )


def _simplex(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    if binary := np.isnan(real.irregularities).all():
        lead("Every group has two children, and two points are always a regular simplex.")
    else:
        ours, chance = np.nanmean(real.irregularities), np.nanmean(control.irregularities)
        lead(
            f"Children's cosines miss a regular simplex's by {ours:.2f}, against {chance:.2f} with shuffled leaves: "
            "regularity is ",
            tag("b", _against(ours, chance)),
            ".",
        )
    recovery, shuffled, coherence, chance_coherence = workspace.remember(
        "recovery", lambda: (real.recovery(), control.recovery(), real.coherence(), control.coherence())
    )
    columns = st.columns(1 if binary else 2)
    if not binary:
        with columns[0]:
            samples = {"this tree": real.irregularities, "shuffled": control.irregularities}
            chart(charts.histograms(samples, "distance of a node's children from a regular simplex"), "simplex")
    with columns[-1]:
        samples = {
            "within the subtree": recovery["restricted"],
            "the same, shuffled": shuffled["restricted"],
            "all atoms": recovery["flat"],
        }
        chart(charts.histograms(samples, "exact recovery coefficient of a path (under 1 guarantees it)"), "recovery")
    needed, width = real.dimension_needed(), workspace.pursuit.width
    rows = [
        {
            "measure": "Largest cosine of two atoms (coherence)",
            "this tree": coherence["largest"],
            "shuffled": chance_coherence["largest"],
        },
        {
            "measure": "An atom's largest cosine, on average",
            "this tree": coherence["typical"],
            "shuffled": chance_coherence["typical"],
        },
        *(
            {
                "measure": f"Median recovery coefficient, {name}",
                "this tree": float(np.median(recovery[key])),
                "shuffled": float(np.median(shuffled[key])),
            }
            for key, name in (("flat", "all atoms"), ("restricted", "within the subtree"))
        ),
    ]
    data_table("recovery", rows)
    st.caption(
        f"Depth plus branching asks for {needed} dimensions and there are {width}, so the depth-dimension condition "
        f"{'holds' if width >= needed else 'fails'}. Recovery is measured on "
        f"{len(recovery['flat'])} paths. Two lone siblings' "
        "atoms are exact negatives, which alone makes the coherence and the coefficient at least 1."
    )


def _worst(workspace: Workspace, real: Geometry, control: Geometry) -> None:
    tree = real.tree
    worst, chance = workspace.remember("worst", lambda: (real.worst_placed(len(tree)), control.worst_placed(len(tree))))
    lead(
        tag("b", f"{len(worst):,} of {len(real.children):,} nodes"),
        " lie nearer to an unrelated group than to their own siblings, ",
        f"against {len(chance):,} with shuffled leaves.",
    )
    nodes = [
        {"node": w["node"], "filed under": int(tree.parents[w["node"]]), "nearer to": w["nearer"]} for w in worst[:50]
    ]
    rows, shown = (
        [
            {key: name(node) for key, node in row.items()} | {"by degrees": w["gap"]}
            for row, w in zip(nodes, worst, strict=False)
        ]
        for name in (tree.titles.__getitem__, partial(node_link, workspace))
    )
    data_table("worst-placed", rows, shown)
