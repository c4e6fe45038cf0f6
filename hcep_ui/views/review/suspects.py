"""The Review page: labels that look wrong."""

from markupsafe import Markup

from hcep_core.review.suspects import PROBABLY_WRONG
from hcep_core.store.label_log import Action
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.reviewing.records import Suspect
from hcep_core.tasks.reviewing.reviewer import Pending
from hcep_ui.components.markup import counted, join, percent, tag
from hcep_ui.components.widgets import download, lead
from hcep_ui.views.review.labelling import name_of
from hcep_ui.views.review.queue import Queue, class_examples, draw_queue
from hcep_ui.views.review.sitting import Sitting


def draw(workspace: Workspace) -> None:
    sitting = Sitting(workspace, "suspects")
    suspects = {each["row"]: each for each in sitting.pending(Pending.suspects)}

    def beside(row: int) -> Markup:
        given = class_examples(workspace, "Its label:", suspects[row]["label"], row)
        return join(given, class_examples(workspace, "It looks like:", suspects[row]["suggested"], row))

    def caption(row: int) -> Markup:
        each = suspects[row]
        chance = tag(".quiet", percent(each["score"]))
        return join(
            name_of(workspace, each["label"]), tag(".link", "→ ", name_of(workspace, each["suggested"])), chance
        )

    lead(_sentence(workspace, list(suspects.values())))
    suggested = {row: each["suggested"] for row, each in suspects.items()}
    queue = Queue(
        list(suspects), suggested, lambda row: _reason(workspace, suspects[row]), beside, caption, Action.CHECK
    )
    draw_queue(sitting, queue)
    if suspects:
        download("CSV", "suspects.csv", lambda: list(suspects.values()))


def _sentence(workspace: Workspace, suspects: list[Suspect]) -> Markup:
    if len(workspace.tree.leaves) < 2:
        return join("A label can look wrong only beside another, and this workspace has fewer than two.")
    if not suspects:
        return join("No label is left that looks wrong.")
    n_likely = sum(each["score"] >= PROBABLY_WRONG for each in suspects)
    if not n_likely:
        return join(f"No label is likelier wrong than right. {counted(len(suspects), 'image')} may be worth a look.")
    likely = tag("b", counted(n_likely, "label"), " is" if n_likely == 1 else " are", " probably wrong")
    more = f", and {len(suspects) - n_likely:,} more may be." if len(suspects) > n_likely else "."
    return join(likely, more)


def _reason(workspace: Workspace, suspect: Suspect) -> Markup:
    chance = f"The chance that its label is wrong is {percent(suspect['score'])}, by a model that never saw it. "
    tree = workspace.tree
    if not {suspect["label"], suspect["suggested"]} <= set(tree.classes):
        return join(chance)
    given, other = (tree.path(leaf) for leaf in tree.leaves_of([suspect["label"], suspect["suggested"]]))
    shared = [tree.names[node] for node in given if node in other]
    where = f"after {' › '.join(shared)}" if shared else "at the first step"
    sides = [tag("b", tree.names[path[len(shared)]]) for path in (given, other)]
    return join(chance, f"The paths part {where}: ", sides[0], " or ", sides[1], ".")
