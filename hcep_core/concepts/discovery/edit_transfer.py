"""Carrying a person's edits from one discovery to the next, by the images that concepts have."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.optimize import linear_sum_assignment

from hcep_core.concepts.discovery.edits import Edits
from hcep_core.concepts.discovery.findings import Findings
from hcep_core.concepts.discovery.matching import f1_scores
from hcep_core.concepts.tree import ConceptTree
from hcep_core.files.tables import loose

_SAME_IMAGES = 0.75
_BONUS_IF_SHOWN = 0.1


@dataclass(frozen=True)
class Followed:
    edits: Edits
    lost: list[str]
    """The ids of the edited concepts that were not found again."""


def follow(edits: Edits, old: Findings, new: Findings, x: np.ndarray, before: np.ndarray) -> Followed:
    """``x`` holds the new data's unit embeddings, and ``before`` their positions in the old data, or -1."""
    marks = {id for id, own in edits.marks.items() if own}
    edited = {*edits.names, *edits.hidden, *edits.merged, *edits.merged.values(), *marks, *edits.split}
    same = {id: id for id in edited if id in old.origin["provided"] and id in new.origin["provided"]}

    shared = np.flatnonzero(before >= 0)
    shared = shared[_is_labelled(old, before[shared]) & _is_labelled(new, shared)]
    if len(shared):
        wanted = _members(old, x[shared], before[shared], edited)
        same |= _pair(wanted, _members(new, x[shared], shared), new.found.tree)

    moved = edits.moved(before)
    followed = Edits(
        names={same[id]: name for id, name in edits.names.items() if id in same},
        hidden=[same[id] for id in edits.hidden if id in same],
        merged={same[id]: same[into] for id, into in edits.merged.items() if id in same and into in same},
        marks={same[id]: own for id, own in moved.marks.items() if id in same and own},
        split=[
            same[id] for id in edits.split if id in same and new.clusterings and new.clusterings.can_split(same[id])
        ],
        granularity=new.applied.granularity,
    )
    return Followed(_with_room_for_names(followed, new.found.tree), sorted(edited - same.keys()))


def _is_labelled(findings: Findings, positions: np.ndarray) -> np.ndarray:
    """Test images are not."""
    return ~np.isnan(findings.found.labels[positions]).all(1)


def _members(
    findings: Findings, x: np.ndarray, positions: np.ndarray, only: Collection[str] | None = None
) -> dict[str, np.ndarray]:
    """The images of each discovered concept, at any granularity."""
    tree = findings.found.tree
    labels = findings.found.labels[positions]
    clusterings = findings.clusterings
    if clusterings is None:
        members = {tree.ids[concept]: labels[:, concept] == 1 for concept in np.flatnonzero(tree.discovered)}
        return {id: own for id, own in members.items() if only is None or id in only}
    assignment = clusterings.assign(x, labels[:, [tree.index[id] for id in clusterings.provided.ids]], positions)
    return {id: assignment.members(id) for id in clusterings.places if only is None or id in only}


def _pair(old: dict[str, np.ndarray], new: dict[str, np.ndarray], shown: ConceptTree) -> dict[str, str]:
    """One to one. Among near equals, a concept that is on the page wins."""
    if not old or not new:
        return {}
    scores = f1_scores(np.array(list(old.values())), np.array(list(new.values())))
    bonus = _BONUS_IF_SHOWN * np.array([id in shown.index for id in new])
    merit = np.where(scores >= _SAME_IMAGES, scores + bonus, 0)
    old_ids = list(old)
    new_ids = list(new)
    pairs = zip(*linear_sum_assignment(merit, maximize=True), strict=True)
    return {old_ids[row]: new_ids[column] for row, column in pairs if merit[row, column] > 0}


def _with_room_for_names(edits: Edits, tree: ConceptTree) -> Edits:
    """A sibling that the machine has given a person's name gets a number."""
    tree = edits.rename(tree)
    proposed = {}
    for concept in (number for number, id in enumerate(tree.ids) if id not in edits.names):
        taken = {loose(tree.names[other]) for other in tree.children(tree.parents[concept]) if other != concept}
        if loose(tree.names[concept]) in taken:
            options = (f"{tree.names[concept]} {number}" for number in count(2))
            proposed[tree.ids[concept]] = next(name for name in options if loose(name) not in taken)
    return replace(edits, proposed=proposed)
