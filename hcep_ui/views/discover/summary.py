"""The Discover page: what was found, from which labels, and how it compares."""

from markupsafe import Markup

from hcep_core.concepts.reports import Controls
from hcep_ui.components.finer_labels import had_finer_labels
from hcep_ui.components.markup import counted, join, tag
from hcep_ui.views.discover.shown import Shown

_MOST_NOTES = 3


def summary(shown: Shown) -> Markup:
    origin = shown.model.findings.origin
    notes = origin["notes"]
    more_notes = tag(
        "details.quiet", tag("summary", counted(len(notes) - _MOST_NOTES, "more note")), map(_note, notes[_MOST_NOTES:])
    )
    controls = shown.report["controls"] if shown.report else None
    return join(
        tag("p.lead", _headline(shown)),
        tag("p", _method(shown), " ", _comparison(controls) if controls else None),
        map(_note, notes[:_MOST_NOTES]),
        more_notes if len(notes) > _MOST_NOTES else None,
    )


def _note(text: str) -> Markup:
    return tag("p.quiet", text)


def _headline(shown: Shown) -> Markup:
    tree = shown.tree
    origin = shown.model.findings.origin
    n_found = sum(not shown.is_gone(concept) for concept in range(len(tree)) if tree.discovered[concept])
    given = counted(len(origin["provided"]), "label") if origin["labels_used"] else "No labels"
    if not n_found:
        return join(tag("b", f"{given} in, no finer concepts out."))
    if had_finer_labels(origin):
        return join(tag("b", counted(n_found, "concept")), f" under {given}, with the help of finer labels.")
    return join(tag("b", f"{given} in, {counted(n_found, 'concept')} out."))


def _method(shown: Shown) -> str:
    origin = shown.model.findings.origin
    if not shown.tree.discovered.any():
        return "The model predicts through your own labels."
    if not had_finer_labels(origin):
        return "They were found in the images, with no finer label. Click one to look inside."
    bank = ", and picked and named them by the true concepts" if origin["used_bank"] else ""
    return f"The {origin['recipe']} recipe read your classes{bank}, so this is not discovery from coarse labels alone."


def _comparison(controls: Controls) -> str:
    return (
        f"Of {controls['bank_size']} known finer concepts, the discovery recovered {controls['ours']['recovered']}; "
        f"k-means recovers {controls['kmeans']['recovered']}, "
        f"and an autoencoder with random weights {controls['untrained_hisae']['recovered']}."
    )
