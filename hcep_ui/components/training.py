"""Asking for a concept model on the pages that need one, and saying which labels it was made with."""

from typing import TypedDict

import streamlit as st

from hcep_core.store.results import can_open_concepts, read_report
from hcep_core.tasks.discover.data import splittable
from hcep_core.tasks.discover.patches import has_pictures
from hcep_core.tasks.types import Origin, Workspace
from hcep_ui.components.frame import PAGES
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import tag
from hcep_ui.components.widgets import lead, panel


# MERGED Saying when a concept model was made with finer labels than the provided ones.
def had_finer_labels(origin: Origin) -> bool:
    from hcep_core.concepts.discovery.recipes.registry import RECIPES  # only now, as it loads PyTorch

    recipe = RECIPES.get(origin["recipe"])
    return bool(recipe and recipe.reads_finer_labels and len(origin["labels_used"]) > len(origin["provided"]))


def finer_labels_note(workspace: Workspace) -> str:
    """Empty if it was not."""
    if workspace.status("concepts") == "ready" and had_finer_labels(read_report(workspace)):
        return "Finer labels than the provided ones helped to find this model's concepts, so this is the best case."
    return ""


# MERGED Asking for a concept model, on the pages that need one.
_SIZES = (2, 3, 5, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_REGIONS = {"Whichever suits": None, "Whole images": False, "The region of each label": True}
_WHY = {
    "missing": "Nothing has been discovered here yet. Concepts show in seconds; their model takes a minute or two.",
    "stale": "The images have changed since the concept model was trained, so it is not shown. "
    "Discover again, and your edits follow the concepts with the same images.",
    "damaged": "A file of the concept model is missing or cut short. Train it again.",
}


def has_model(workspace: Workspace, page: str) -> bool:
    """If there is none, say why, with the button that makes one. Only Discover shows one that is out of date."""
    if not workspace.manifest["n_images"]:
        lead("Concepts are found in images, and this workspace has only class names.")
        links = (
            (f"Try the {PAGES[page].workspace} workspace", {"page": page, "ws": PAGES[page].workspace}),
            ("Bring your own images", {"page": "Data"}),
        )
        panel("elsewhere", tag(".wrap", (tag("button.chip.link", label, send=send) for label, send in links)))
        return False
    status = workspace.status("concepts")
    if status == "stale" and can_open_concepts(workspace):
        offer_catching_up(workspace)
        return page == "Discover"
    if status != "ready":
        lead(_WHY[status])
        if workspace.images.concepts is not None and workspace.status("patches") != "ready" and has_pictures(workspace):
            st.caption(
                "Images with several labels each are looked inside first, which takes as long as embedding them."
            )
        place = st.container()
        with st.expander("Settings", expanded="under" in st.query_params):
            settings = discovery_settings(workspace)
        with place:
            job_button("Discover concepts", workspace.name, "discover", **settings)
    return status == "ready"


def offer_catching_up(workspace: Workspace) -> None:
    from hcep_core.tasks.discover.retrain import can_retrain  # only now, as it loads PyTorch

    notice = "The labels or the tree have changed since the concept model was trained, so it is out of date."
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        if workspace.remember("can retrain", lambda: can_retrain(workspace)):
            st.markdown(f"{notice} Retraining keeps the concepts and your edits to them.")
            job_button("Retrain", workspace.name, "retrain", primary=False)
        else:
            st.markdown(f"{notice} The top of the tree is new, so discover again to look under it.")
            job_button("Discover under the new tree", workspace.name, "discover", primary=False)


class DiscoverySettings(TypedDict):
    recipe: str
    under: list[str]
    discovery: bool
    bank: bool
    absent: bool
    regions: bool | None
    seed: int
    max_concepts: int | None
    sizes: list[int]


def discovery_settings(workspace: Workspace) -> DiscoverySettings:
    from hcep_core.concepts.discovery.recipes.registry import RECIPES  # only now, as it loads PyTorch

    first, second, third = st.columns(3)
    recipe = first.radio("Recipe", list(RECIPES), captions=[recipe.summary for recipe in RECIPES.values()])
    looks_at = first.selectbox(
        "Split by",
        list(_REGIONS),
        disabled=not RECIPES[recipe].splits_regions,
        help="Regions suit images with several labels each. The first time takes as long as embedding them did.",
    )
    paths = splittable(workspace)
    asked = [path for path in paths if path == st.query_params.get("under")]
    under = second.multiselect("Look under", paths, asked, placeholder="Every top label")
    bank = second.toggle(
        "Let known finer concepts pick",
        True,
        disabled=not RECIPES[recipe].reads_finer_labels,
        help="They are finer concept columns, or deeper nodes. The default recipe is only scored on them.",
    )
    absent = second.toggle("Split absent concepts too")
    own_only = second.toggle("Train on my labels alone, with no discovery")
    return DiscoverySettings(
        recipe=recipe,
        under=[] if own_only else under,
        discovery=not own_only,
        bank=bank,
        absent=absent,
        regions=_REGIONS[looks_at] if RECIPES[recipe].splits_regions else None,
        seed=third.number_input("Seed", 0, 10**6),
        max_concepts=third.number_input("Most concepts to keep", 1, value=None, placeholder="No limit"),
        sizes=third.multiselect("Concepts a parent to try", _SIZES, placeholder="Automatic"),
    )
