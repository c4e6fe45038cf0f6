"""Showing what a node means, by its images and by the phrases that are true of them."""

import numpy as np

from hcep_core.concepts.data import node_paths as node_paths
from hcep_core.datasets.dataset import TEST
from hcep_core.hierarchy.language_model import summarise_step as summarise_step
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.linalg.sampling import sample_of
from hcep_core.linalg.vectors import unit_rows
from hcep_core.naming.candidates import CONTRAST, Contrast, Halves, Rules, rank_words
from hcep_core.naming.vocabulary import PhraseBank, Vocabulary
from hcep_core.store.images import ImageSet, blocks_of
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.words import bank_for

_MOST_CANDIDATE_EXEMPLARS = 2000
_FEWEST_EXAMPLES = 4
_MOST_EXAMPLES = 128
_TOP_PHRASES_OF_PHOTO = 15
_TOP_PHRASES_OF_CLASS = 4
_LEAST_SHARE_OF_CLASSES = 0.9
# Unlike a name, a phrase competes with its own paraphrases, and several may be true at once.
_RULES = Rules(reach=1.0, top=10)


def node_exemplars(workspace: Workspace, node: int, count: int = 8) -> list[int]:
    """The rows of the most typical images under a node: those nearest to its children, which take turns."""
    tree = workspace.tree
    rows = np.flatnonzero(workspace.images_in(tree.subtree(node)))
    rows = rows[:: len(rows) // _MOST_CANDIDATE_EXEMPLARS + 1]
    if not len(rows):
        return []
    children = tree.at_level(workspace.leaves[rows], tree.depths[node] + 1 if node >= 0 else 1)
    x = unit_rows(workspace.images.embeddings[rows])
    similarities = np.einsum("nd,nd->n", x, workspace.pursuit.dictionary.prototypes[children])
    order = np.lexsort((-similarities, children))
    return _round_robin(rows[order], children[order])[:count]


def contrasting_images(workspace: Workspace, node: int, count: int) -> tuple[list[int], list[int]]:
    """Rows under a node and under its siblings, from the two ends of the direction between their means."""
    own_rows, other_rows = (_training_rows(workspace, nodes) for nodes in _node_and_siblings(workspace.tree, node))
    if not len(own_rows) or not len(other_rows):
        return [], []
    own = unit_rows(workspace.images.embeddings[own_rows])
    others = unit_rows(workspace.images.embeddings[other_rows])
    direction = own.mean(0) - others.mean(0)

    def highest(rows: np.ndarray, scores: np.ndarray) -> list[int]:
        ranked = rows[np.argsort(-scores)]
        return _round_robin(ranked, workspace.leaves[ranked])[:count]

    return highest(own_rows, own @ direction), highest(other_rows, others @ -direction)


def nearest_images(workspace: Workspace, leaf: int, embedding: np.ndarray, count: int) -> list[int]:
    """The rows of a class's training images that are most like an embedding."""
    images = workspace.images
    rows = np.flatnonzero((workspace.leaves == leaf) & (images.split != TEST))
    similarities = [unit_rows(block) @ embedding for block, _ in blocks_of(images.embeddings, rows)]
    return rows[np.argsort(-np.concatenate(similarities))[:count]].tolist() if similarities else []


def sample_rows(images: ImageSet, count: int = 6) -> list[int]:
    """A few images to offer as examples, from the test images if there are any."""
    rows = np.flatnonzero(images.split == TEST)
    return sample_of(rows if len(rows) else np.arange(len(images)), count).tolist()


def node_phrases(workspace: Workspace, node: int) -> list[str]:
    """The phrases that tell a node from its siblings, by the check of a concept's name, and hold across its classes."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    known: dict[tuple[int, int], list[str]] = workspace.remember("checked phrases", dict)
    key = (node, len(bank.phrases))
    if key not in known:
        own, others = (_examples(workspace, nodes) for nodes in _node_and_siblings(workspace.tree, node))
        known[key] = _true_across_classes(workspace, node, bank, _passing_phrases(bank, own, others), others)
    return known[key]


def photo_phrases(workspace: Workspace, node: int, embedding: np.ndarray) -> list[str]:
    """The node's phrases that are among the photo's own best."""
    bank = bank_for(workspace)
    if bank is None:
        return []
    best = bank.nearest(embedding, _TOP_PHRASES_OF_PHOTO)
    return [phrase for phrase in node_phrases(workspace, node) if phrase in best]


def _round_robin(rows: np.ndarray, groups: np.ndarray) -> list[int]:
    """The first row of every group, then the second of each, and so on."""
    turns = np.tril(groups[:, None] == groups).sum(1)
    return rows[np.argsort(turns, kind="stable")].tolist()


def _node_and_siblings(tree: Hierarchy, node: int) -> tuple[np.ndarray, np.ndarray]:
    """(nodes,) booleans for the node's subtree, and for its siblings' subtrees."""
    own = tree.subtree(node)
    return own, tree.subtree(tree.parents[node]) & ~own


def _training_rows(workspace: Workspace, nodes: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(workspace.images_in(nodes) & (workspace.images.split != TEST))
    return rows[:: len(rows) // _MOST_EXAMPLES + 1]


def _examples(workspace: Workspace, nodes: np.ndarray) -> np.ndarray:
    """Unit vectors for some nodes: their training images, or in a workspace of class names their prototypes."""
    if workspace.labelling.by_names:
        return workspace.pursuit.means[nodes[workspace.tree.leaves]]
    return unit_rows(workspace.images.embeddings[_training_rows(workspace, nodes)])


def _passing_phrases(bank: PhraseBank, own: np.ndarray, others: np.ndarray) -> list[str]:
    if min(len(own), len(others)) < _FEWEST_EXAMPLES:
        return []
    x = np.concatenate([own, others])
    is_inside = np.arange(len(x)) < len(own)
    contrast = Contrast(Halves.of(is_inside), Halves.of(~is_inside), np.zeros(len(bank.phrases)), has_children=False)
    (found,) = rank_words(x, [contrast], Vocabulary(bank.phrases, bank.vectors), _RULES)
    return [candidate.word for candidate in found.candidates if candidate.passes]


def _true_across_classes(
    workspace: Workspace, node: int, bank: PhraseBank, phrases: list[str], others: np.ndarray
) -> list[str]:
    """The phrases that suit nine in ten of a node's classes. Otherwise "mammal" would be "a puppy".

    A phrase suits a class if it is among the class's best, and fits it a third as well as it fits any.
    """
    tree = workspace.tree
    if not phrases or not tree.n_children[node]:
        return phrases
    classes = workspace.pursuit.means[tree.subtree(node)[tree.leaves]]
    columns = [bank.phrases.index(phrase) for phrase in phrases]
    scores = (classes - CONTRAST * others.mean(0)) @ bank.vectors.T
    is_among_best = scores[:, columns] >= np.sort(scores)[:, -_TOP_PHRASES_OF_CLASS, None]
    fits = (classes - others.mean(0)) @ bank.vectors[columns].T
    shares = (is_among_best & (fits >= fits.max(0) / 3)).mean(0)
    return [phrase for phrase, share in zip(phrases, shares, strict=True) if share >= _LEAST_SHARE_OF_CLASSES]
