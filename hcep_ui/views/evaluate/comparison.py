"""The Evaluate page: this workspace beside another, or two of its own runs."""

import json
from functools import partial

import streamlit as st
from markupsafe import Markup

from hcep_core.pursuit.solvers.registry import DEFAULT_METHOD, SOLVERS
from hcep_core.runtime.errors import HcepError
from hcep_core.store.results import scored_images
from hcep_core.tasks.compare import (
    BUILT,
    Change,
    Comparison,
    compare_on_own_images,
    open_run,
    runs_in,
    verdict,
)
from hcep_core.tasks.types import Workspace
from hcep_core.tasks.workspaces import list_workspaces, read_workspace
from hcep_ui.components.markup import counted, join, markdown, tag
from hcep_ui.components.widgets import choice, download, first_few, image_tile, lead, panel

_MOST_TILES = 20
_PLAIN_RIVAL = "whitened-mean"


def draw_comparison(workspace: Workspace) -> None:
    top = st.container()
    names = {summary["name"]: summary["name"] for summary in list_workspaces() if "error" not in summary}
    with st.container(horizontal=True):
        name = choice(
            "First: workspace", names, "with", menu=True, default=workspace.name, resets=("first",), width=240
        )
        other = read_workspace(name)
        offered = _quick_runs(other)
        default = _first_by_default(other, workspace)
        first = choice("First: run", offered, "first", menu=True, default=default, width=300)
        second = choice("Second: run of this workspace", _quick_runs(workspace), "second", menu=True, width=300)

    def compare() -> Comparison:
        with st.spinner("Answering the test images"):
            return compare_on_own_images(open_run(other, first), open_run(workspace, second))

    try:
        comparison = workspace.remember(("comparison", name, json.dumps(other.manifest), first, second), compare)
    except HcepError as error:
        st.info(markdown(str(error)))
        return
    with top:
        lead(*_summary(comparison))
    for note in comparison["notes"]:
        st.caption(markdown(note))
    left, right = st.columns(2, gap="medium")
    with left:
        panel("fixed", _gallery(workspace, "Fixed by the second", comparison["fixed"]))
    with right:
        panel("broken", _gallery(workspace, "Broken by the second", comparison["broken"]))
    download("CSV", "comparison.csv", partial(_rows, comparison))


def _quick_runs(workspace: Workspace) -> dict[str, str]:
    """Without the methods that would have to be trained first."""
    slow = {method for method, solver in SOLVERS.items() if solver.needs_training}
    return {run: title for run, title in runs_in(workspace).items() if run not in slow}


def _first_by_default(other: Workspace, workspace: Workspace) -> str:
    if other.name != workspace.name:
        return DEFAULT_METHOD
    return BUILT if BUILT in runs_in(workspace) else _PLAIN_RIVAL


def _summary(comparison: Comparison) -> list[object]:
    low, high = comparison["interval"]
    return [
        f"On {counted(comparison['n_images'], 'test image')}, the second fixes ",
        tag("b", f"{comparison['n_fixed']:,}"),
        " and breaks ",
        tag("b", f"{comparison['n_broken']:,}"),
        f". The {comparison['measure']} goes from {comparison['first']['accuracy']:.1%} to "
        f"{comparison['second']['accuracy']:.1%} (95% interval of the change: {100 * low:+.1f} to {100 * high:+.1f} "
        f"points). {verdict(comparison)}",
    ]


def _gallery(workspace: Workspace, title: str, changes: list[Change]) -> Markup:
    images, _ = scored_images(workspace)
    tiles = []
    first, more = first_few(changes, title.split()[0].lower(), _MOST_TILES)
    for change in first:
        wrong = change["second"] if change["first"] == change["label"] else change["first"]
        caption = (_last_step(change["label"]), tag(".bad", f"not {_last_step(wrong)}"))
        tiles.append(image_tile(images, change["row"], 92, *caption, send={"page": "Explain", "test": change["row"]}))
    return join(tag("h4", title, tag("span.quiet", f" · {len(changes):,}")), tag(".gallery", tiles), more)


def _last_step(label: str) -> str:
    return label.rpartition("/")[2]


def _rows(comparison: Comparison) -> list[dict[str, object]]:
    fixed = [{"change": "fixed", **change} for change in comparison["fixed"]]
    return [*fixed, *({"change": "broken", **change} for change in comparison["broken"])]
