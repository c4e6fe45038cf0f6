"""What the pages that show a concept model share: asking for one, restoring an earlier one, and searching it."""

from collections.abc import Iterable
from typing import Any

import streamlit as st

from hcep_core.tasks.discover.data import has_pictures, splittable
from hcep_core.tasks.discover.runs import (
    MOST_RUNS,
    can_open_concepts,
    had_finer_labels,
    read_report,
    restore_concepts,
    runs_of,
)
from hcep_core.tasks.types import ConceptTree, Workspace
from hcep_core.tasks.workspaces import loose
from hcep_ui.components.frame import PAGES
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import Send, table, tag
from hcep_ui.components.widgets import announce, lead, navigate, panel, text_box, ways_on

_MOST_WITHOUT_SEARCH = 30
_SIZES = (2, 3, 5, 8, 12, 16, 24, 32, 48, 64, 128, 256)
_REGIONS = {"Whichever suits": None, "Whole images": False, "The region of each label": True}
_WHY_NO_MODEL = {
    "missing": "Nothing has been discovered here yet. Concepts show in seconds; their model takes a minute or two.",
    "stale": "The images have changed since the concept model was trained, so it is not shown. "
    "Discover again, and your edits follow the concepts with the same images.",
    "damaged": "A file of the concept model is missing or cut short. Train it again.",
}


def has_model(workspace: Workspace, page: str) -> bool:
    """If there is none, say why, with the button that makes one. One that is out of date is shown, with a notice."""
    if not workspace.manifest["n_images"]:
        lead("Concepts are found in images, and this workspace has only class names.")
        demo = PAGES[page].workspace
        ways_on({f"Try the {demo} workspace": {"page": page, "ws": demo}, "Bring your own images": {"page": "Data"}})
        return False
    status = workspace.status("concepts")
    if status == "stale" and can_open_concepts(workspace):
        _offer_update(workspace)
        return True
    if status != "ready":
        lead(_WHY_NO_MODEL[status])
        _offer_discovery(workspace)
    return status == "ready"


def _offer_discovery(workspace: Workspace) -> None:
    if workspace.status("patches") != "ready" and has_pictures(workspace):
        st.caption("If it has to look inside the images, that takes as long as embedding them did.")
    place = st.container()
    with st.expander("Settings", expanded="under" in st.query_params):
        settings = discovery_settings(workspace)
    with place:
        job_button("Discover concepts", workspace.name, "discover", **settings)


def _offer_update(workspace: Workspace) -> None:
    from hcep_core.tasks.discover.retrain import can_retrain  # here, as it loads PyTorch

    notice = "The labels or the tree have changed since the concept model was trained, so it is out of date."
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        if workspace.remember("can retrain", lambda: can_retrain(workspace)):
            st.markdown(f"{notice} Retraining keeps the concepts and your edits to them.")
            job_button("Retrain", workspace.name, "retrain", primary=False)
        else:
            st.markdown(f"{notice} The top of the tree is new, so discover again to look under it.")
            job_button("Discover under the new tree", workspace.name, "discover", primary=False)


def discovery_settings(workspace: Workspace) -> dict[str, Any]:
    """The form for a discovery. Returns the job's arguments, which are those of ``discover_concepts``."""
    from hcep_core.tasks.discover.discover import RECIPES  # here, as it loads PyTorch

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
        "Keep the concepts that match my finer labels",
        True,
        disabled=not RECIPES[recipe].reads_finer_labels,
        help="Finer labels are finer concept columns, or deeper nodes. The default recipe is only scored on them.",
    )
    absent = second.toggle("Split the images without each label too")
    own_only = second.toggle("Train on my labels alone, with no discovery")
    return {
        "recipe": recipe,
        "under": [] if own_only else under,
        "discovery": not own_only,
        "bank": bank,
        "absent": absent,
        "regions": _REGIONS[looks_at] if RECIPES[recipe].splits_regions else None,
        "seed": third.number_input("Seed", 0, 10**6),
        "max_concepts": third.number_input("Most concepts to keep", 1, value=None, placeholder="No limit"),
        "sizes": third.multiselect("Numbers of concepts to try under each label", _SIZES, placeholder="Automatic"),
    }


def offer_earlier_runs(workspace: Workspace) -> None:
    def restore(sent: Send) -> None:
        restore_concepts(workspace.name, int(sent["run"]))
        navigate({"concept": None, "grain": None})
        announce("The earlier model is back, with its edits. The one that it replaced is under Earlier models.")

    rows = [
        {
            "models ago": number,
            "recipe": run["recipe"],
            "seed": run["seed"],
            "concepts": run["n_discovered"],
            "test score": run["task_accuracy"],
            "": tag("button.link", "Bring it back", send={"run": number}),
        }
        for number, run in runs_of(workspace).items()
    ]
    if rows:
        with st.expander("Earlier models"):
            st.caption(f"Discovering or retraining sets the model aside with its edits. The last {MOST_RUNS} are kept.")
            panel("runs", table(rows), on_click=restore)


def finer_labels_note(workspace: Workspace) -> str:
    """A caveat for a model that was made with finer labels than the provided ones. Otherwise it is empty."""
    if can_open_concepts(workspace) and had_finer_labels(read_report(workspace)):
        return "Finer labels than the provided ones helped to find this model's concepts, so this is the best case."
    return ""


def search_box(tree: ConceptTree, **style: Any) -> None:
    if len(tree) > _MOST_WITHOUT_SEARCH:
        text_box("Find a concept", "find", placeholder="Find a concept", label_visibility="collapsed", **style)


def search_matches(tree: ConceptTree, concepts: Iterable[int]) -> list[int]:
    """Those whose path holds the text in the search box."""
    wanted = loose(st.query_params.get("find", "")).strip()
    return [concept for concept in concepts if not wanted or wanted in loose(tree.titles[concept])]
