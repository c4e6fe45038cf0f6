"""The Audit page: bringing a model, and how its classes were matched."""

from functools import partial
from typing import Any

import streamlit as st

from hcep_core.tasks.audit.results import EXAMPLE, AuditReport, forget_attempt, model_spec, read_attempt, read_audit
from hcep_core.tasks.labels.predictions import own_answers
from hcep_core.tasks.types import Workspace
from hcep_ui.components.job_status import job_button
from hcep_ui.components.markup import markdown
from hcep_ui.components.uploads import keep_file
from hcep_ui.components.widgets import action_button, lead, views, ways_on
from hcep_ui.views.audit.findings import draw_findings
from hcep_ui.views.audit.repair import draw_repair
from hcep_ui.views.review.problems import draw_weak_groups

_TABLES = (".csv", ".tsv", ".txt", ".xlsx", ".parquet", ".json", ".jsonl")
_PLANTED = (
    "The shortcut in this example is planted. A small model was trained on photos with a blue tag on 95% of the "
    "pears and 5% of the other fruit. In the test images every other photo has one. The audit was not told."
)
_NORMALISATIONS = {
    "The model's own, or else ImageNet's": ([], []),
    "ImageNet's mean and deviation": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "From -1 to 1": ([0.5], [0.5]),
    "From 0 to 1": ([0.0], [1.0]),
    "From 0 to 255": ([0.0], [1 / 255]),
}


def draw(workspace: Workspace) -> None:
    if not workspace.manifest["n_images"]:
        lead("An audit needs labelled images, and this workspace has none.")
        ways_on({"Bring your own images": {"page": "Data"}, "Or see the example": {"ws": "tagged"}})
        return
    if attempt := read_attempt(workspace):
        _draw_attempt(workspace, attempt)
        return
    audit = read_audit(workspace)
    if audit is None:
        lead("Bring your own classifier, and see in these pictures what it relies on.")
        ways_on({"Or see an example, with a planted shortcut": {"ws": "tagged"}})
        _ask_for_model(workspace)
        return

    report = audit.report
    if model_spec(workspace) == EXAMPLE:
        st.info(_PLANTED)
    shown = {"Findings": partial(draw_findings, workspace, audit), "Weak groups": partial(draw_weak_groups, workspace)}
    if report["model"]:
        shown["Repair"] = partial(draw_repair, workspace, report)
        shown["Classes"] = partial(_draw_classes, workspace, report, bool(model_spec(workspace)))
    views(shown)
    with st.expander("Audit another model"):
        _ask_for_model(workspace)


def _draw_attempt(workspace: Workspace, report: AuditReport) -> None:
    """A model whose answers look like a mistake, until it is corrected or given up."""
    st.warning(markdown(report["problem"]))
    _draw_classes(workspace, report, can_change=True)
    with st.container(horizontal=True):
        if report["accuracy"] is not None:
            job_button("Audit it anyway", workspace.name, "audit", primary=False, anyway=True)
        action_button("Give this model up", partial(forget_attempt, workspace))
    with st.expander("Give it other settings, or audit another model"):
        _ask_for_model(workspace)


def _ask_for_model(workspace: Workspace) -> None:
    file = st.file_uploader("An ONNX file, a file of weights, or a table of your model's predictions")
    named = st.text_input(
        "Or a model's name on the Hugging Face hub, or its folder or file on the server",
        key="model path",
        placeholder="microsoft/resnet-50",
    ).strip()
    source = str(keep_file(file)) if file else named
    if source.lower().endswith(_TABLES):
        job_button("Audit these predictions", workspace.name, "audit", predictions=source)
    elif source:
        job_button("Audit this model", workspace.name, "audit", model=source, **_describe_model())
    elif workspace.manifest.get("attempt"):
        job_button("Try it again", workspace.name, "audit", **_describe_model())
    elif model_spec(workspace) or (own_answers(workspace) and not workspace.manifest.get("model")):
        again = "Audit the same model again" if model_spec(workspace) else "Audit the predictions that are here"
        job_button(again, workspace.name, "audit", primary=False)


def _describe_model() -> dict[str, Any]:
    st.caption("Only for what the model's files do not say:")
    with st.container(horizontal=True):
        architecture = st.text_input("Architecture of a file of weights", placeholder="resnet18", width=240)
        size = st.number_input("Input size, in pixels", 8, 2048, None, width=160)
        crop = st.number_input("Central share seen", 0.1, 1.0, None, 0.025, "%.3f", width=160)
        mean, std = _NORMALISATIONS[st.selectbox("Pixel values", list(_NORMALISATIONS), width=280)]
    return {"architecture": architecture or None, "size": size, "crop": crop, "mean": mean, "std": std}


def _draw_classes(workspace: Workspace, report: AuditReport, can_change: bool) -> None:
    matching = sorted(report["matching"], key=lambda own: own["label"] is None)
    n_matched = sum(own["label"] is not None for own in matching)
    lead(f"Of the model's {len(matching):,} classes, {n_matched:,} are matched to yours.", key="matched")
    st.caption(markdown(f"The model sees {report['preprocessing']}."))
    tree = workspace.tree
    edited = st.data_editor(
        matching,
        disabled=["output", "name"] if can_change else True,
        column_config={
            "output": "Output",
            "name": "The model's name for it" if any(own["name"] for own in matching) else None,
            "label": st.column_config.SelectboxColumn(
                "Your class", options=[own.label or own.id for own in tree.nodes]
            ),
        },
        key=f"matching {workspace.stamp('audit', 'attempt')}",
    )
    match = {str(new["output"]): new["label"] or "" for old, new in zip(matching, edited, strict=True) if new != old}
    if match:
        job_button("Audit again with these classes", workspace.name, "audit", match=match)
    elif can_change:
        st.caption("To correct one, double-click its class.")
