"""Asking for a concept model, on the pages that need one."""

import streamlit as st

from hcep_core.store.workspace import Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import lead, panel

_WHY = {
    "missing": "No concept model has been trained here yet. It takes a minute or two on a laptop.",
    "stale": "The images or the tree have changed since the concept model was trained, so it is not shown.",
    "damaged": "A file of the concept model is missing or cut short. Train it again.",
}


def has_model(workspace: Workspace, page: str) -> bool:
    """If there is none, say why, with the button that makes one."""
    if not workspace.manifest["n_images"]:
        lead("Concepts are found in labelled images, and this workspace has only class names.")
        links = (
            ("Try the kitchens workspace", {"page": page, "ws": "kitchens"}),
            ("Bring your own images", {"page": "Data"}),
        )
        panel("elsewhere", tag(".wrap", (tag("button.chip.link", label, send=send) for label, send in links)))
        return False
    if (status := workspace.status("concepts")) != "ready":
        lead(_WHY[status])
        place = st.container()
        with st.expander("Settings"):
            settings = discovery_settings()
        with place:
            job_button("Discover concepts", workspace.name, "discover", **settings)
    return status == "ready"


def discovery_settings() -> dict:
    first, second, third = st.columns(3)
    sizes = third.multiselect(
        "Sizes of autoencoder to pool", [2, 3, 5, 8, 12, 16, 24, 32, 48, 64, 128, 256], placeholder="3 to 48"
    )
    return {
        "bank": first.toggle(
            "Match to the bank, if there is one",
            True,
            help="The bank is the finer labels, or the tree's deeper levels.",
        ),
        "absent": first.toggle("Split absent concepts too"),
        "recipe": second.selectbox("Recipe", ["default", "paper"], help="The paper's takes many minutes on a CPU."),
        "seed": second.number_input("Seed", 0, 10**6),
        "max_concepts": third.number_input(
            "Most concepts to keep without a bank", 1, value=None, placeholder="Automatic"
        ),
        "sizes": sizes,
    }
