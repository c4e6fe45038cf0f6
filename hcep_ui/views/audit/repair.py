"""The Audit page's repair: what to ignore, the accuracy before and after, and the images to collect or relabel."""

from functools import partial

import streamlit as st

from hcep_core.tasks.audit.results import (
    AuditReport,
    GroupScores,
    RepairReport,
    model_spec,
    read_repair,
    read_verdicts,
    repaired_model,
)
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.types import Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import markdown, percent, tag
from hcep_ui.components.widgets import data_table, download, first_few, image_tile, lead, panel, ways_on

_MOST_NAMED = 8


def draw_repair(workspace: Workspace, audit: AuditReport) -> None:
    repair = read_repair(workspace)
    if repair:
        _draw_result(workspace, repair)
    verdicts = read_verdicts(workspace)
    shortcuts = {own["id"]: own["concept"] for own in audit["findings"] if verdicts.get(own["key"]) == "shortcut"}
    if not shortcuts:
        if not repair:
            lead("Say which findings are shortcuts, and the model's last layer can be refitted to ignore them.")
            ways_on({"Go to the findings": {"view": None}})
    elif not model_spec(workspace):
        st.info("The model is not at hand here. Audit it again from its file, or repair it from Python.")
    elif workspace.status("audit") != "ready":
        st.info("The concepts have been found or trained again since this audit. Audit the model again first.")
    else:
        names = ", ".join(f"'{path.rpartition('/')[2]}'" for path in shortcuts.values())
        panel("ignore", tag("p" if repair else "p.lead", f"You have marked as a shortcut: {names}."))
        job_button("Repair the model", workspace.name, "repair", primary=not repair, ignore=list(shortcuts))


def _draw_result(workspace: Workspace, repair: RepairReport) -> None:
    before, after = repair["before"], repair["after"]
    lead(
        f"On {repair['n_test']:,} test images that the repair did not see, the worst group's accuracy goes from "
        f"{percent(before['worst_group'])} to ",
        tag("b", percent(after["worst_group"])),
        f", and that of all from {percent(before['accuracy'])} to {percent(after['accuracy'])}.",
        key="repaired",
    )
    st.caption(
        markdown(
            " ".join([f"The method that did best on the validation images is {repair['method']}.", *repair["notes"]])
        )
    )
    download(
        "The repaired model, in the format that it came in", "repaired-model.zip", partial(repaired_model, workspace)
    )

    def title(group: GroupScores) -> str:
        names = [path.rpartition("/")[2] for path in group["has"] or repair["ignored"]]
        having = f"with {' and '.join(names)}" if group["has"] else f"without {' or '.join(names)}"
        return f"{class_name(workspace, group['label'])} {having}"

    rows = [
        {
            "group": title(own),
            "training images": own["n_training"],
            "test images": own["n_test"],
            "accuracy before": own["before"],
            "accuracy after": own["after"],
        }
        for own in repair["groups"]
    ]
    data_table("groups", rows)
    if repair["collect"]:
        wanted = "; ".join(f"{title(own)} ({own['n_training']:,} now)" for own in repair["collect"][:_MOST_NAMED])
        panel("collect", tag("h4", "Worth collecting"), tag("p", wanted, "."))
    if doubts := repair["relabel"]:
        tiles = [
            image_tile(
                workspace.images,
                own["row"],
                92,
                class_name(workspace, own["label"]),
                tag(".bad", "→ ", class_name(workspace, own["suggested"])),
                send={"page": "Explain", "row": own["row"]},
            )
            for own in doubts
        ]
        heading = tag("h4", "Worth checking", tag("span.quiet", " · the repaired model disputes these labels"))
        panel("doubts", heading, first_few(".gallery", tiles, lambda own: own, "doubts", 10))
        download("CSV", "labels-to-check.csv", lambda: doubts)
