"""The Audit page's findings: each a sentence, the pictures of its first trials, and the person's verdict."""

import base64
from collections.abc import Mapping

import streamlit as st
from markupsafe import Markup

from hcep_core.tasks.audit.results import Audit, AuditReport, Finding, Picture, images_of, read_verdicts, save_verdict
from hcep_core.tasks.labels.lookup import class_name
from hcep_core.tasks.parts import has_parts
from hcep_core.tasks.types import Workspace
from hcep_ui.components.markup import Send, counted, join, markdown, percent, picture, points, tag, tile
from hcep_ui.components.widgets import choice, download, evenly, first_few, gallery, lead, navigate, panel

_PIXELS = 100
_FINDINGS_AT_FIRST = 6
_VERDICTS = {"fair": "Fair evidence", "shortcut": "A shortcut"}


def draw_findings(workspace: Workspace, audit: Audit) -> None:
    report = audit.report
    findings = report["findings"]
    lead(
        f"On {images_of(report)} ",
        tag("b", report["model"] or "your model"),
        f" is right {report['accuracy']:.1%} of the time. ",
        _summary(report),
    )
    for note in report["notes"]:
        st.caption(markdown(note))
    if report["candidates"]:
        _draw_candidates(workspace, report)
    if not findings:
        return

    labels = {own["label"]: class_name(workspace, own["label"]) for own in findings}
    label = choice("Class", {"": "All classes", **labels}, "class", menu=True, width=260) if len(labels) > 1 else ""
    verdicts = read_verdicts(workspace)

    def clicked(sent: Send) -> None:
        if "finding" in sent:
            save_verdict(workspace.name, sent["finding"], sent["verdict"])
        else:
            navigate(sent)

    def card(finding: Finding) -> Markup:
        return _card(workspace, audit, finding, verdicts)

    shown = [own for own in findings if label in ("", own["label"])]
    panel("findings", first_few("", shown, card, "findings", _FINDINGS_AT_FIRST), on_click=clicked)
    st.caption(
        "A trial covers a concept in a picture of the class, and pastes it into one of another. Its control does that "
        "with a random region or, for a property of the whole picture, makes the opposite change. The effect is the "
        "mean change in the class's probability beyond the control's. Intervals are 95%, corrected for the "
        "number of candidates tried. The pictures are the first trials, not the best."
    )
    download("CSV", "findings.csv", lambda: [_row(own, verdicts) for own in findings])


def _summary(report: AuditReport) -> str:
    count = len(report["findings"])
    if not report["model"]:
        return "These concepts go with its mistakes." if report["candidates"] else "No concept goes with its mistakes."
    if not report["complete"]:
        return f"The audit has not finished; so far it has {counted(count, 'finding')}."
    if count:
        return "Experiments show that it relies on what follows. Only you can say whether that is fair."
    return (
        f"None of the {report['n_tried']} candidates changes its answers enough to prove. If you suspect something, "
        "teach it as a concept on Discover, and audit again."
    )


def _card(workspace: Workspace, audit: Audit, finding: Finding, verdicts: Mapping[str, str]) -> Markup:
    key = finding["key"]
    low, high = finding["interval"]
    buttons = (
        tag(
            "button",
            title,
            send={"finding": key, "verdict": None if verdicts.get(key) == verdict else verdict},
            aria_pressed=str(verdicts.get(key) == verdict).lower(),
        )
        for verdict, title in _VERDICTS.items()
    )
    onwards = tag("button.link", "Repair it →", send={"view": "repair"}) if verdicts.get(key) == "shortcut" else None
    count = counted(len(finding["rows"]), "image")
    opens = finding["concept"] not in audit.splits and workspace.status("audit") == "ready" and has_parts(workspace)
    images = tag("button.link", count, send={"page": "Discover", "concept": finding["id"]}) if opens else count
    figures = f"Effect {points(finding['effect'])} points ({points(low)} to {points(high)})"
    experiments = (
        tag(
            "div",
            tag(
                "p.quiet",
                f"{title}: {percent(own['before'])} → {percent(own['after'])} (control {percent(own['control'])})",
            ),
            tag(".sets", (_pair(trial[first : first + 2]) for trial in audit.pictures[key])),
        )
        for title, own, first in (
            ("Removed", finding["removal"], 0),
            ("Added to other classes", finding["addition"], 2),
        )
    )
    return tag(
        ".card.spaced",
        tag(".wrap", tag("h4.grow", finding["sentence"]), onwards, tag(".switch.verdict", buttons)),
        tag("p.quiet", figures, f", from {finding['n_trials']} trials. It is in ", images, "."),
        tag(".compared", experiments),
    )


def _pair(pictures: list[Picture]) -> Markup:
    before, after = (
        tile(picture(base64.b64decode(own["webp"]), _PIXELS, name), _PIXELS, arrow, percent(own["probability"]))
        for own, name, arrow in zip(pictures, ("before", "after"), ("", "→ "), strict=True)
    )
    return tag(".strip.edits", before, after)


def _row(finding: Finding, verdicts: Mapping[str, str]) -> dict[str, object]:
    return {
        "label": finding["label"],
        "concept": finding["concept"],
        "effect": finding["effect"],
        "low": finding["interval"][0],
        "high": finding["interval"][1],
        "images": len(finding["rows"]),
        "sentence": finding["sentence"],
        "verdict": verdicts.get(finding["key"]),
    }


def _draw_candidates(workspace: Workspace, report: AuditReport) -> None:
    cards = [
        join(tag("h4", own["sentence"]), gallery(workspace.images, evenly(own["wrong"], 10)))
        for own in report["candidates"]
    ]
    panel("candidates", first_few("", cards, lambda card: tag(".card.spaced", card), "candidates", _FINDINGS_AT_FIRST))
