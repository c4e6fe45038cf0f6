"""Teaching a concept by answers, or repairing a discovered one in the same way."""

import uuid
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import compress
from typing import TypedDict

import numpy as np

from hcep_core.concepts.data import node_paths
from hcep_core.concepts.teaching import Estimate, draw_at_random, least_sure, precision_and_recall
from hcep_core.datasets.dataset import TEST, VAL
from hcep_core.files.text import clean, loose
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.answers import Answer, Taught, key_of, read_taught, row_of, save_taught
from hcep_core.store.results import can_open_concepts, save_edits, saved_or_applied_edits
from hcep_core.store.transactions import editing
from hcep_core.store.workspace import Workspace, read_workspace
from hcep_core.tasks.discover.data import find_splittable, splittable
from hcep_core.tasks.discover.taught import Learner, Teaching, find_taught, repaired_ids, usable_name
from hcep_core.tasks.parts import edited_parts

Image = int | str
"""A row, or a stored image's name."""
TAUGHT_PREFIX = "/taught-"
"""Of a taught concept's id. No provided concept starts with a slash."""
_MOST_ASKED = 1000
_MOST_ANSWERS = 2000
_FEWEST_TO_DOUBT = 12
_QUESTIONS_A_SLIP = 4
_RECENT = 10
_FEWEST_TO_SETTLE = 30
_SETTLED = 0.95


class Question(TypedDict):
    row: int
    file: str


class TeachingReport(TypedDict):
    path: str
    n_yes: int
    n_no: int
    n_images: int
    """Those that have the concept, as far as it is learnt."""
    ask: list[Question]
    precision: float | None
    recall: float | None
    precision_interval: tuple[float, float] | None
    recall_interval: tuple[float, float] | None
    notes: list[str]


def teach_concept(
    workspace: str,
    name: str,
    *,
    yes: Sequence[Image] = (),
    no: Sequence[Image] = (),
    phrase: str | None = None,
    box: Sequence[float] = (),
    under: str | None = None,
    ask: int = 10,
    measure: bool = False,
    undo: bool = False,
    device: str | None = None,
    progress: Progress = silent,
) -> TeachingReport:
    """Make a concept or add answers to it, as ``hcep teach`` does, and give the training images to ask about next.

    An image is a row or a stored image's name. A discovered concept's path, as ``name``, repairs that concept. ``box``
    is where it lies in the first of ``yes``. With ``measure`` all the questions are drawn at random.
    """
    opened = read_workspace(workspace, device)
    given = _checked_answers(opened, yes, no)
    if not 0 <= ask <= _MOST_ASKED:
        raise HcepError(f"The number of images to ask about must be from 0 to {_MOST_ASKED:,}.")
    if undo and (given or phrase or box or under):
        raise HcepError("Undoing takes no answers. Undo first, and then give them.")
    usable_name(name.rpartition("/")[2])  # before the slow step
    if not undo:
        _find_parts_if_cheap(opened, progress)
    with editing(workspace):
        opened = read_workspace(workspace, device)
        taught, repaired = _find_or_make(opened, name, under, may_repair=not (phrase or box))
        is_last = undo and not taught.answers
        taught = _undone(opened, taught) if undo else _with_start(opened, taught, phrase, box, given)
        taught = _with_answers(opened, taught, given)
        teacher = Teacher(opened, taught, repaired)
        questions = {} if is_last else teacher.questions(ask, measure)
        taught = replace(taught, asked=[(key_of(opened, row), weight) for row, weight in questions.items()])
        _save(opened, taught, repaired, keep=not is_last)
    report = teacher.report(list(questions))
    return {**report, "notes": ["It had no answers left, and is forgotten."]} if is_last else report


def forget_concept(workspace: str, id: str) -> None:
    """Delete a taught concept with its answers. A discovered one goes back to how it was found."""
    with editing(workspace):
        opened = read_workspace(workspace)
        _save(opened, read_taught(opened)[id], None, keep=False)


def _checked_answers(workspace: Workspace, yes: Sequence[Image], no: Sequence[Image]) -> dict[int, bool]:
    images = workspace.require_images()

    def row_of_image(image: Image) -> int:
        text = str(image)
        is_row = text.isdecimal() and len(text) < 12 and int(text) < len(images)
        row = int(text) if is_row else images.find(text)
        if row < 0:
            raise HcepError(
                f"'{workspace.name}' has no image '{text}'. Give a row from 0 to {len(images) - 1}, or a file as "
                "`hcep labels` names it. Add a new picture first, with `hcep add`."
            )
        return row

    present, absent = ([*map(row_of_image, [own] if isinstance(own, str | int) else own)] for own in (yes, no))
    if both := set(present) & set(absent):
        raise HcepError(f"'{images.file(min(both))}' is both a yes and a no. Give it as one of them.")
    return dict.fromkeys(present, True) | dict.fromkeys(absent, False)


def _find_parts_if_cheap(workspace: Workspace, progress: Progress) -> None:
    """Parts save answers. They are found before the first, if that replaces no model and runs no backbone."""
    is_first = not workspace.manifest["parts"].keys() & {"concepts", "answers"}
    if is_first and workspace.status("patches") == "ready":
        from hcep_core.tasks.discover.discover import discover_concepts  # imported late, as it loads PyTorch

        with suppress(HcepError):
            discover_concepts(workspace.name, recipe="parts", device=workspace.device, progress=progress)


def _teaching(workspace: Workspace) -> Teaching:
    from hcep_core.tasks.discover.labels import teaching_of  # imported late, as it loads PyTorch

    return teaching_of(workspace)


def _find_or_make(workspace: Workspace, name: str, under: str | None, may_repair: bool) -> tuple[Taught, str | None]:
    """The concept that a name means, and if it is a discovered one, its id."""
    if not under and (taught := find_taught(workspace, name)):
        return taught, None
    tree = _teaching(workspace).found.tree
    new = Taught(TAUGHT_PREFIX + uuid.uuid4().hex[:8], "", workspace.manifest.get("source", ""))
    named = [
        n for keys in (tree.ids, tree.titles, tree.names) for n, key in enumerate(keys) if loose(key) == loose(name)
    ]
    if named and not under:
        concept = tree.find(name)
        if not tree.discovered[concept]:
            raise HcepError(
                f"'{name}' is one of your own labels. Choose another name, or change it with `hcep relabel`."
            )
        if may_repair:
            id = saved_or_applied_edits(workspace).repairs.get(tree.ids[concept], "")
            provided = [tree.titles[above] for above in tree.path(concept) if not tree.discovered[above]]
            taught = read_taught(workspace).get(id) or replace(new, under="".join(provided[-1:]))
            # The name is for when a later model lacks the concept, and its answers stand alone.
            return replace(taught, name=f"{tree.names[concept]} (taught)"), tree.ids[concept]

    paths = splittable(workspace)
    above, _, last = name.rpartition("/")
    if not under and above in paths:
        under, name = above, last
    if (
        under
        and under not in paths
        and (find_taught(workspace, under) or under in compress(tree.titles, tree.discovered))
    ):
        raise HcepError(f"'{under}' may change, so nothing can be taught under it. Use one of your own labels.")
    under = find_splittable(workspace, under)[0] if under else ""
    node = dict(zip(node_paths(workspace.tree), workspace.tree.ids, strict=True)).get(under, "")
    new = replace(new, name=usable_name(name), under=under, node=node)
    if loose(new.path) in map(loose, [*paths, *tree.titles]):
        raise HcepError(f"There is a concept '{new.path}' already. Choose another name.")
    own = (other for other in read_taught(workspace).values() if other.id not in repaired_ids(workspace))
    return next((other for other in own if loose(other.path) == loose(new.path)), new), None


def _with_start(
    workspace: Workspace, taught: Taught, phrase: str | None, box: Sequence[float], given: dict[int, bool]
) -> Taught:
    if phrase is not None:
        if not clean(phrase):
            raise HcepError("The phrase is blank. Type what to look for.")
        workspace.require_text("start from a phrase")
        taught = replace(taught, phrase=clean(phrase))
    if not box:
        return taught
    if len(box) != 4 or not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise HcepError(
            "A box is its left, top, right and bottom, in that order, as shares of the picture from 0 to 1."
        )
    if taught.answers or not any(given.values()):
        raise HcepError("A box goes with the first answer about a concept, which must be a yes.")
    if not edited_parts(workspace):
        raise HcepError(f"A box is read through the parts, and '{workspace.name}' has none. Discover them first.")
    return replace(taught, box=list(box))


def _with_answers(workspace: Workspace, taught: Taught, given: dict[int, bool]) -> Taught:
    if len(taught.answers) + len(given) > _MOST_ANSWERS:
        raise HcepError(f"A concept takes up to {_MOST_ANSWERS:,} answers. Give more as a column of a table.")
    weights = {row_of(workspace, image, taught.source): weight for image, weight in taught.asked}
    step = taught.answers[-1].step + 1 if taught.answers else 1
    answers = [Answer(key_of(workspace, row), yes, step, weights.get(row, 0.0)) for row, yes in given.items()]
    return replace(taught, answers=[*taught.answers, *answers])


def _undone(workspace: Workspace, taught: Taught) -> Taught:
    if taught.id not in read_taught(workspace):
        raise HcepError(f"Nothing has been taught about '{taught.path}', so there is nothing to undo.")
    kept = [answer for answer in taught.answers if answer.step < taught.answers[-1].step]
    return replace(taught, answers=kept, box=taught.box if kept else ())


def _save(workspace: Workspace, taught: Taught, repaired: str | None, keep: bool) -> None:
    """The link from a discovered concept goes first, so that a failure cannot leave its answers standing alone."""
    if can_open_concepts(workspace):
        edits = saved_or_applied_edits(workspace)
        if keep and repaired and edits.repairs.get(repaired) != taught.id:
            save_edits(workspace, replace(edits, repairs=edits.repairs | {repaired: taught.id}))
    stored = read_taught(workspace) | {taught.id: taught}
    save_taught(workspace, {id: own for id, own in stored.items() if keep or id != taught.id})


class Teacher:
    """One concept as its answers stand: what it has learnt, how good that is, and what to ask next."""

    def __init__(self, workspace: Workspace, taught: Taught, repaired: str | None = None) -> None:
        """``repaired`` is the id of the discovered concept that the answers are about, if any."""
        self.taught = taught
        self.path = taught.path
        if not repaired and not taught.under:  # it needs no other concept, and so no concept model
            edited = edited_parts(workspace)
            self.learner = Learner(workspace, taught, edited.parts if edited else None, ~workspace.labelling.dropped)
            return
        teaching = _teaching(workspace)
        tree = teaching.found.tree
        concept = tree.concepts[tree.index[repaired]] if repaired else teaching.own_concept(taught)
        self.learner = teaching.learner(taught, concept)
        above = tree.titles[tree.index[concept.parent]] if concept.parent else ""
        self.path = f"{above}/{concept.name}" if above else concept.name

    @cached_property
    def slips(self) -> list[int]:
        """The rows whose one answer the others firmly contradict. An image is asked about again only once."""
        learner = self.learner
        if len(learner.answers) < _FEWEST_TO_DOUBT:
            return []
        times = Counter(answer.image[1:] for answer in self.taught.answers)
        rows = learner.rows[learner.classifier.slips(learner.yes)].tolist()
        return [row for row in rows if times[learner.answers[row].image[1:]] == 1 and self._is_training[row]]

    @cached_property
    def _is_training(self) -> np.ndarray:
        workspace = self.learner.workspace
        split = np.where(workspace.images.split < 0, workspace.source_images.split, workspace.images.split)
        return ~np.isin(split, (VAL, TEST))

    def questions(self, count: int, all_at_random: bool) -> dict[int, float]:
        """Rows, each with its weight if it was drawn at random, or else 0.

        The first answers all go to learning. From the 20th on one in five measures it, and from the 40th one in two.
        """
        learner = self.learner
        is_open = learner.allowed & self._is_training
        is_open[learner.rows] = False
        numbers = len(learner.answers) + np.arange(count)
        is_drawn = np.where(numbers < 40, (numbers >= 20) & (numbers % 5 == 4), numbers % 2 == 1) | all_at_random
        drawn = draw_at_random(learner.margins, np.flatnonzero(is_open), is_drawn.sum(), len(self.taught.answers))
        is_open[list(drawn)] = False
        again = self.slips[: min(-(-count // _QUESTIONS_A_SLIP), count - len(drawn))]
        n_chosen = count - len(drawn) - len(again)
        has_yes = bool(learner.yes.any()) or learner.discovered is not None
        rows = np.random.default_rng(len(self.taught.answers)).permutation(np.flatnonzero(is_open))
        chosen = least_sure(learner.features, learner.margins, rows, n_chosen, has_yes)
        return dict.fromkeys(chosen, 0.0) | drawn | dict.fromkeys(again, 0.0)

    @cached_property
    def estimates(self) -> tuple[Estimate | None, Estimate | None]:
        """Its precision and its recall. Each image that was drawn at random is predicted without its own answer."""
        learner = self.learner
        weights = np.array([answer.weight for answer in learner.answers.values()])
        is_drawn = weights > 0
        return precision_and_recall(learner.classifier.left_out[is_drawn] > 0, learner.yes[is_drawn], weights[is_drawn])

    @cached_property
    def has_settled(self) -> bool:
        """Whether the last ten answers have hardly changed which of the other images have it."""
        learner = self.learner
        if len(learner.answers) < _FEWEST_TO_SETTLE:
            return False
        earlier = learner.margins_by(learner.fitted_to(len(learner.answers) - _RECENT))
        before, now = (np.delete(margins, learner.rows) > 0 for margins in (earlier, learner.margins))
        return bool(2 * (before & now).sum() >= _SETTLED * (before.sum() + now.sum()))

    def notes(self) -> list[str]:
        """How good it is, and what would help."""
        learner = self.learner
        precision, recall = self.estimates
        notes = ["How good it is cannot be said yet. That needs more answers about images drawn at random."]
        if precision and recall:
            notes = [f"Its precision is about {_in_words(precision)}, and its recall {_in_words(recall)}."]
        if self.has_settled:
            notes.append(f"The last {_RECENT} answers hardly changed it, so more are unlikely to help.")
        if self.slips:
            notes.append("Some answers go against all the others, so their images are asked about again.")
        images = {answer.image for answer in self.taught.answers}
        if n_waiting := sum(row_of(learner.workspace, image, self.taught.source) < 0 for image in images):
            notes.append(f"Answered images that are not in the workspace now: {n_waiting:,}. Their answers wait.")
        if learner.parts is None and learner.workspace.images.stores_thumbnails:
            notes.append(
                "It learns from whole images alone. Small things take fewer answers once parts are discovered."
            )
        return notes

    def report(self, asked: list[int]) -> TeachingReport:
        learner = self.learner
        precision, recall = self.estimates
        return TeachingReport(
            path=self.path,
            n_yes=int(learner.yes.sum()),
            n_no=int((~learner.yes).sum()),
            n_images=int((learner.margins > 0).sum()),
            ask=[Question(row=row, file=learner.workspace.images.file(row)) for row in asked],
            precision=precision.value if precision else None,
            recall=recall.value if recall else None,
            precision_interval=precision.interval if precision else None,
            recall_interval=recall.interval if recall else None,
            notes=self.notes(),
        )

    @property
    def asked(self) -> list[int]:
        """The rows of the questions that are open."""
        rows = (row_of(self.learner.workspace, image, self.taught.source) for image, _ in self.taught.asked)
        return [row for row in rows if row >= 0]


def _in_words(estimate: Estimate) -> str:
    low, high = estimate.interval
    return f"{estimate.value:.0%} ({low:.0%} to {high:.0%})"


def teacher_of(workspace: Workspace, id: str) -> Teacher | None:
    """For a taught concept by its id, or a discovered one that has answers."""
    taught = read_taught(workspace)
    repairs = saved_or_applied_edits(workspace).repairs if can_open_concepts(workspace) else {}
    if repairs.get(id) in taught and id in _teaching(workspace).found.tree.index:
        return Teacher(workspace, taught[repairs[id]], id)
    return Teacher(workspace, taught[id]) if id in taught and id not in repairs.values() else None


def answers_about(workspace: Workspace, id: str) -> dict[int, bool]:
    """By row, what has been said of a discovered concept."""
    taught = read_taught(workspace).get(saved_or_applied_edits(workspace).repairs.get(id, ""))
    return {row_of(workspace, own.image, taught.source): own.yes for own in taught.answers} if taught else {}


def being_taught(workspace: Workspace) -> dict[str, Taught]:
    """By the id of its concept, all that has answers."""
    repairs = saved_or_applied_edits(workspace).repairs if can_open_concepts(workspace) else {}
    concepts = {taught: concept for concept, taught in repairs.items()}
    return {concepts.get(id, id): taught for id, taught in read_taught(workspace).items()}
