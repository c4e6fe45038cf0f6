"""The Discover page: bringing back an earlier concept model."""

import streamlit as st

from hcep_core.store.results import MOST_RUNS
from hcep_core.tasks.discover.runs import RunRecord, restore_concepts, runs_of
from hcep_core.tasks.types import Workspace
from hcep_ui.components.markup import Send, table, tag
from hcep_ui.components.widgets import announce, navigate, panel


def offer_earlier_runs(workspace: Workspace) -> None:
    def restore(sent: Send) -> None:
        restore_concepts(workspace.name, int(sent["run"]))
        navigate({"concept": None, "grain": None})
        announce("The earlier model is back, with its edits. The one that it replaced is under Earlier models.")

    if runs := runs_of(workspace):
        with st.expander("Earlier models"):
            st.caption(f"Discovering or retraining sets the model aside with its edits. The last {MOST_RUNS} are kept.")
            panel("runs", table([_row(run) for run in runs]), on_click=restore)


def _row(run: RunRecord) -> dict[str, object]:
    return {
        "models ago": run["run"],
        "recipe": run["recipe"],
        "seed": run["seed"],
        "concepts": run["n_discovered"],
        "test score": run["task_accuracy"],
        "": tag("button.link", "Bring it back", send={"run": run["run"]}),
    }
