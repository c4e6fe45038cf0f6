"""Showing what a node means, by its images and by the phrases that are true of them."""

import numpy as np

from hcep_core.datasets.dataset import TEST
from hcep_core.linalg.vectors import unit_rows
from hcep_core.naming.candidates import Contrast, Halves, Rules, rank_words
from hcep_core.naming.vocabulary import PhraseBank, Vocabulary
from hcep_core.pursuit.dictionary import Dictionary
from hcep_core.store.images import ImageSet, blocks_of
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.words import bank_for


# MERGED The images that best show a node.
def most_typical(dictionary: Dictionary, node: int, x: np.ndarray, leaves: np.ndarray, count: int) -> np.ndarray:
    """Of embeddings (n, d) under a node, with their leaves: those nearest to its children, a child at a time."""
    tree = dictionary.tree
    children = tree.at_level(leaves, tree.depths[node] + 1 if node >= 0 else 1)
    nearness = np.einsum("nd,nd->n", x, dictionary.prototypes[children]) / np.linalg.norm(x, axis=1)
    order = np.lexsort((-nearness, children))
    turns = np.arange(len(order)) - np.searchsorted(children[order], children[order])
    return order[np.argsort(turns, kind="stable")[:count]]


# MERGED Showing a node by its images.
_MOST_COMPARED = 2000


def node_exemplars(workspace: Workspace, node: int, count: int = 8) -> list[int]:
    """The rows of the most typical images under a node."""
    rows = np.flatnonzero(workspace.images_in(workspace.tree.subtree(node)))
    rows = rows[:: len(rows) // _MOST_COMPARED + 1]
    if not len(rows):
        return []
    x = np.asarray(workspace.images.embeddings[rows], np.float32)
    return rows[most_typical(workspace.pursuit.dictionary, node, x, workspace.leaves[rows], count)].tolist()


def sample_rows(images: ImageSet, count: int = 6) -> list[int]:
    """A few to try, from the test images if there are any."""
    rows = np.flatnonzero(images.split == TEST)
    if not len(rows):
        rows = np.arange(len(images))
    return np.random.default_rng(0).permutation(rows)[:count].tolist()


def nearest_images(workspace: Workspace, leaf: int, embedding: np.ndarray, count: int) -> list[int]:
    """The rows of a class's training images that are most like an embedding."""
    if not workspace.manifest["n_images"]:
        return []
    images = workspace.images
    rows = np.flatnonzero((workspace.leaves == leaf) & (images.split != TEST))
    likeness = [unit_rows(block) @ embedding for block, _ in blocks_of(images.embeddings, rows)]
    return rows[np.argsort(-np.concatenate(likeness))[:count]].tolist() if likeness else []


# MERGED Words for a step that are true of its images, and those of them that are true of one photo too.
_FEWEST = 4
_MOST_READ = 128
_PHOTOS_BEST = 15
_CLASSES_BEST = 4
_LEAST_SHARE_OF_CLASSES = 0.9
# Unlike a name, a phrase competes with its own paraphrases, and several may be true at once.
_RULES = Rules(reach=1.0, top=10)


def checked_words(workspace: Workspace, node: int) -> list[str]:
    """The phrases that pass the check of a name at this step, and hold across its classes."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    checked: dict[tuple[int, int], list[str]] = workspace.remember("checked phrases", dict)
    key = (node, len(bank.phrases))
    if key not in checked:
        inside, outside = _examples(workspace, node)
        checked[key] = _true_throughout(workspace, node, bank, _checked(bank, inside, outside), outside)
    return checked[key]


def words_for_photo(workspace: Workspace, node: int, embedding: np.ndarray) -> list[str]:
    """The step's checked phrases that are among the photo's own best."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    best = bank.nearest(embedding, _PHOTOS_BEST)
    return [phrase for phrase in checked_words(workspace, node) if phrase in best]


def _true_throughout(
    workspace: Workspace, node: int, bank: PhraseBank, phrases: list[str], outside: np.ndarray
) -> list[str]:
    """Those that nine in ten of a node's classes have among their own best, and fit a third as well as the best fit.

    Otherwise the largest branch would speak for all, and a mammal would be a puppy.
    """
    tree = workspace.tree
    if not phrases or not tree.n_children[node]:
        return phrases
    classes = workspace.pursuit.means[tree.subtree(node)[tree.leaves]]
    columns = [bank.phrases.index(phrase) for phrase in phrases]
    scores = (classes - _RULES.contrast * outside.mean(0)) @ bank.vectors.T
    is_among_best = scores[:, columns] >= np.sort(scores)[:, -_CLASSES_BEST, None]
    fits = (classes - outside.mean(0)) @ bank.vectors[columns].T
    shares = (is_among_best & (fits >= fits.max(0) / 3)).mean(0)
    return [phrase for phrase, share in zip(phrases, shares, strict=True) if share >= _LEAST_SHARE_OF_CLASSES]


def telling_images(workspace: Workspace, node: int, count: int) -> tuple[list[int], list[int]]:
    """Rows under a node and under its siblings, from either end of the direction between them, a class at a time."""
    sides = [_training_rows(workspace, nodes) for nodes in _node_and_siblings(workspace, node)]
    if not all(map(len, sides)):
        return [], []
    inside, outside = (unit_rows(workspace.images.embeddings[rows]) for rows in sides)
    direction = inside.mean(0) - outside.mean(0)

    def furthest(rows: np.ndarray, places: np.ndarray) -> list[int]:
        rows = rows[np.argsort(-places)]
        leaves = workspace.leaves[rows]
        turns = np.tril(leaves[:, None] == leaves).sum(1)
        return rows[np.argsort(turns, kind="stable")[:count]].tolist()

    return furthest(sides[0], inside @ direction), furthest(sides[1], outside @ -direction)


def _node_and_siblings(workspace: Workspace, node: int) -> tuple[np.ndarray, np.ndarray]:
    """(nodes,) booleans for all under each."""
    tree = workspace.tree
    inside = tree.subtree(node)
    parent = tree.parents[node]
    return inside, ~inside & tree.subtree(parent) if parent >= 0 else ~inside


def _examples(workspace: Workspace, node: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors under a node, and under its siblings: training images, or without any the classes' prototypes."""
    tree = workspace.tree
    inside, outside = _node_and_siblings(workspace, node)
    if workspace.labelling.by_names:
        return workspace.pursuit.means[inside[tree.leaves]], workspace.pursuit.means[outside[tree.leaves]]
    embeddings = workspace.images.embeddings
    return unit_rows(embeddings[_training_rows(workspace, inside)]), unit_rows(
        embeddings[_training_rows(workspace, outside)]
    )


def _training_rows(workspace: Workspace, nodes: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(workspace.images_in(nodes) & (workspace.images.split != TEST))
    return rows[:: len(rows) // _MOST_READ + 1]


def _checked(bank: PhraseBank, inside: np.ndarray, outside: np.ndarray) -> list[str]:
    if min(len(inside), len(outside)) < _FEWEST:
        return []
    x = np.concatenate([inside, outside])
    is_inside = np.arange(len(x)) < len(inside)
    question = Contrast(Halves.of(is_inside), Halves.of(~is_inside), np.zeros(len(bank.phrases)), has_children=False)
    (found,) = rank_words(x, [question], Vocabulary(bank.phrases, bank.vectors), _RULES)
    return [candidate.word for candidate in found.candidates if candidate.passes]
