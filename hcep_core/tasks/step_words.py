"""Words for a step that are true of its images, and those of them that are true of one photo too."""

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.naming.candidates import Halves, Question, Rules, answer
from hcep_core.naming.phrases import PhraseBank
from hcep_core.naming.vocabulary import Vocabulary
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.phrases import bank_for

_FEWEST = 4
_MOST_READ = 128
_PHOTOS_BEST = 15
# Unlike a name, a phrase competes with its own paraphrases, and several may be true at once.
_RULES = Rules(reach=1.0, top=10)


def checked_words(workspace: Workspace, node: int) -> list[str]:
    """The phrases that pass the check of a name at this step."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    checked: dict[tuple[int, int], list[str]] = workspace.remember("checked phrases", dict)
    key = (node, len(bank.phrases))
    if key not in checked:
        checked[key] = _checked(bank, *_examples(workspace, node))
    return checked[key]


def words_for_photo(workspace: Workspace, node: int, embedding: np.ndarray) -> list[str]:
    """The step's checked phrases that are among the photo's own best."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    best = bank.nearest(embedding, _PHOTOS_BEST)
    return [phrase for phrase in checked_words(workspace, node) if phrase in best]


def _examples(workspace: Workspace, node: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors under a node, and under its siblings: training images, or without any the classes' prototypes."""
    tree = workspace.tree
    inside = tree.subtree(node)
    parent = tree.parents[node]
    outside = ~inside & tree.subtree(parent) if parent >= 0 else ~inside
    if workspace.labelling.by_names:
        return workspace.pursuit.means[inside[tree.leaves]], workspace.pursuit.means[outside[tree.leaves]]
    return _training_images(workspace, inside), _training_images(workspace, outside)


def _training_images(workspace: Workspace, nodes: np.ndarray) -> np.ndarray:
    images = workspace.images
    rows = np.flatnonzero(workspace.images_in(nodes) & (images.split != TEST))
    return unit_rows(images.embeddings[rows[:: len(rows) // _MOST_READ + 1]])


def _checked(bank: PhraseBank, inside: np.ndarray, outside: np.ndarray) -> list[str]:
    if min(len(inside), len(outside)) < _FEWEST:
        return []
    x = np.concatenate([inside, outside])
    is_inside = np.arange(len(x)) < len(inside)
    question = Question(Halves.of(is_inside), Halves.of(~is_inside), np.zeros(len(bank.phrases)), has_children=False)
    (found,) = answer(x, [question], Vocabulary(bank.phrases, bank.vectors), _RULES)
    return [candidate.word for candidate in found.candidates if candidate.passes]
