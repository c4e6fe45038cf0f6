"""The Hierarchy page: what a better tree does and does not improve."""

from functools import partial

import streamlit as st

from hcep_core.store.parts.evaluation import scored_images
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.agreement import pursuit_measure
from hcep_core.tasks.tree_worth import tree_worths
from hcep_ui.components.markup import table
from hcep_ui.components.widgets import panel


def draw_worth(workspace: Workspace, key: str) -> None:
    st.caption(
        "Another tree changes few answers: every class is scored, whatever its group, and only a class with few "
        "images borrows from its neighbours. A better tree keeps mistakes close, and lets an unsure answer still "
        "rule out more."
    )
    _, test_rows = scored_images(workspace)
    if not len(test_rows):
        return
    worths, leaked = workspace.remember("tree worths", partial(tree_worths, workspace))
    shows_without = leaked.any() and not leaked.all()
    rows = [
        {
            "on test images": title,
            pursuit_measure(workspace): f"{worth.right.mean():.1%}",
            **({"without leaks": f"{worth.right[~leaked].mean():.1%}"} if shows_without else {}),
            "a mistake stays within": _classes(worth.mistake_reach),
            "an unsure answer narrows it to": _classes(worth.sure_reach),
        }
        for title, worth in worths.items()
    ]
    panel(key, table(rows))


def _classes(reach: float | None) -> str | None:
    return None if reach is None else f"{reach:,.1f} classes"
