"""The Review page: images that are like no others."""

from markupsafe import Markup

from hcep_core.store.label_log import Action
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.reviewing.reviewer import Pending
from hcep_ui.components.markup import counted, join, tag
from hcep_ui.components.widgets import download, gallery, lead
from hcep_ui.views.review.labelling import label_caption
from hcep_ui.views.review.queue import N_EXAMPLES, Queue, class_examples, draw_queue
from hcep_ui.views.review.sitting import Sitting


def draw(workspace: Workspace) -> None:
    sitting = Sitting(workspace, "outliers")
    earlier = sitting.reviewer.workspace.labelling.texts
    texts = workspace.labelling.texts
    outliers = [each for each in sitting.pending(Pending.outliers) if texts[each["row"]] == earlier[each["row"]]]
    scores = {each["row"]: each["score"] for each in outliers}

    def reason(row: int) -> str:
        return f"It lies {scores[row]:.1f} times as far from its nearest images as is usual here."

    def beside(row: int) -> Markup:
        nearest = gallery(workspace.images, sitting.reviewer.nearest_to(row, N_EXAMPLES), 84)
        own = class_examples(workspace, "Its label:", texts[row], row) if texts[row] else None
        return join(own, tag("div", tag("p.quiet", "Its nearest images"), nearest))

    def caption(row: int) -> Markup:
        return join(label_caption(workspace, row), tag(".quiet", f"{scores[row]:.1f} times as far"))

    if outliers:
        verb = " is" if len(outliers) == 1 else " are"
        lead(
            tag("b", counted(len(outliers), "image")),
            verb,
            " far from all the others. That may be a fault, or just rare.",
        )
    else:
        lead("No image is left that lies far from all the others.")
    draw_queue(sitting, Queue(list(scores), {}, reason, beside, caption, Action.USUAL))
    if outliers:
        download("CSV", "outliers.csv", lambda: outliers)
