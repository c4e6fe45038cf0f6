"""Names for discovered concepts: a word that is true of the images, or else a number."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import count
from string import digits
from typing import NamedTuple

import numpy as np

from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.result import Clusterings
from hcep_core.concepts.discovery.options import DiscoveryOptions, discovered_by_subset
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.matching import f1_scores
from hcep_core.concepts.tree import ConceptTree
from hcep_core.linalg.sampling import sample_of
from hcep_core.naming.candidates import Rules
from hcep_core.naming.groups import Group, Naming, name_groups
from hcep_core.naming.vocabulary import Vocabulary
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress
from hcep_core.store.words import bundled_vocabulary
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.discover.data import class_titles
from hcep_core.tasks.embed.words import embed_to_name, needs_second_model, vocabulary_to_name

_MOST_IMAGES = 12_000
_EXEMPLARS = 20
_FEWEST_EXEMPLARS = 12
_MOST_EXEMPLARS = 1000
_SAME_AS_CLASS = 0.9
_MOST_CLASSES = 3
# Only kinds of the label are tried for a region, since out of its scene an egg passes for a potato.
_FOR_REGIONS = Rules(kinds_only=True)


class Names(NamedTuple):
    """Each concept's name and its next best ones, by id."""

    chosen: dict[str, str]
    runners_up: dict[str, list[str]]
    notes: tuple[str, ...] = ()


def initial_names(
    workspace: Workspace,
    rows: np.ndarray,
    data: ConceptData,
    options: DiscoveryOptions,
    result: DiscoveryResult,
    progress: Progress,
) -> Names:
    """For a new discovery. A recipe that reads the classes may name by them; the bank's picks are named already."""
    recipe = recipe_named(options.recipe)
    if recipe.uses_bank(data, options) or not result.found.tree.discovered.any():
        return Names({}, {})
    by_class = _class_names(result.found, data, class_titles(workspace)) if recipe.reads_finer_labels else {}
    found = result.found.renamed(by_class)
    if needs_second_model(workspace):
        try:
            seen = as_second_model_sees(workspace, rows, data, found, progress)
        except HcepError as error:
            return Names(
                by_class, {}, (f"The concepts are numbered, as their names need a model that reads text. {error}",)
            )
        names = name_concepts(found, seen, bundled_vocabulary(), by_class)
    else:
        vocabulary = vocabulary_to_name(workspace, data.x[data.train_and_val], progress)
        names = name_concepts(found, data, vocabulary, by_class, result.clusterings)
    return Names(by_class | names.chosen, names.runners_up)


def as_second_model_sees(
    workspace: Workspace, rows: np.ndarray, data: ConceptData, found: ConceptLabels, progress: Progress
) -> ConceptData:
    """The data with the default backbone's embeddings of a few images of each concept, as its only training images."""
    chosen = data.train_and_val[few_of_each(found.labels[data.train_and_val].T == 1)]
    embeddings = embed_to_name(workspace, [*map(workspace.images.thumbnail, rows[chosen])], progress)
    x = np.zeros((len(rows), embeddings.shape[1]), np.float32)
    x[chosen] = embeddings
    return replace(data, x=x, train=chosen[embeddings.any(1)], val=chosen[:0])


def few_of_each(members: np.ndarray) -> np.ndarray:
    """(n,) booleans: some images of each group in (groups, n). Children come last, and theirs serve their parents."""
    is_chosen = np.zeros(members.shape[1], bool)
    each = int(np.clip(_MOST_EXEMPLARS // len(members), _FEWEST_EXEMPLARS, _EXEMPLARS))
    for own in members[::-1]:
        wanted = max(each - int((own & is_chosen).sum()), 0)
        is_chosen[sample_of(np.flatnonzero(own & ~is_chosen), wanted)] = True
    return is_chosen


def _class_names(found: ConceptLabels, data: ConceptData, titles: list[str]) -> dict[str, str]:
    """By id, for each discovered concept that amounts to a few of the user's classes: their names."""
    y = data.y[data.train]
    sizes = np.bincount(y, minlength=len(titles))
    names: dict[str, str] = {}
    for concept in np.flatnonzero(found.tree.discovered):
        members = found.labels[data.train, concept] == 1
        classes = np.flatnonzero(2 * np.bincount(y[members], minlength=len(titles)) > sizes)
        is_alike = f1_scores(members[None], np.isin(y, classes)[None]).item() >= _SAME_AS_CLASS
        name = " or ".join(titles[number] for number in classes).replace("/", "∕")
        if is_alike and len(classes) <= _MOST_CLASSES and name not in names.values():
            names[found.tree.ids[concept]] = name
    return names


def name_concepts(
    found: ConceptLabels,
    data: ConceptData,
    vocabulary: Vocabulary | None,
    settled: Collection[str],
    clusterings: Clusterings | None = None,
) -> Names:
    """Name the discovered concepts whose ids are not ``settled``, from the training and validation images alone."""
    tree = found.tree
    wanted = [number for number in np.flatnonzero(tree.discovered).tolist() if tree.ids[number] not in settled]
    namings = words_for(found, data, vocabulary, wanted, clusterings)
    names = list(tree.names)
    for concept in wanted:
        word = namings[concept].name if concept in namings else None
        taken = {names[sibling] for sibling in tree.children(tree.parents[concept])}
        options = [word, *_numbered_after_parent(tree, names, concept)]
        names[concept] = next((option for option in options if option and option not in taken), names[concept])
    numbered = _number_repeats(tree, names)
    runners_up = {tree.ids[concept]: naming.runners_up for concept, naming in namings.items()}
    return Names({tree.ids[concept]: names[concept] for concept in wanted} | numbered, runners_up)


def _numbered_after_parent(tree: ConceptTree, names: list[str], concept: int) -> list[str]:
    """Under a group that has a word, "apple 2" says more than "Fruit 31"."""
    parent = tree.parents[concept]
    if not tree.discovered[parent] or names[parent][-1].isdigit():
        return []
    return [f"{names[parent]} {number}" for number in range(1, len(tree.children(parent)) + 1)]


def _number_repeats(tree: ConceptTree, names: Sequence[str]) -> dict[str, str]:
    """New names, by id, for concepts named like a sibling or an ancestor, as names chosen in other cuts can be."""
    names = list(names)
    numbered = {}
    for concept in np.flatnonzero(tree.discovered).tolist():
        family = tree.children(tree.parents[concept])
        ancestors = tree.path(tree.parents[concept])
        earlier = [*ancestors, *(sibling for sibling in family if sibling < concept)]
        if names[concept] in {names[other] for other in earlier}:
            taken = {names[other] for other in [*ancestors, *family]}
            stem = names[concept].rstrip(digits).rstrip()
            names[concept] = next(f"{stem} {number}" for number in count(1) if f"{stem} {number}" not in taken)
            numbered[tree.ids[concept]] = names[concept]
    return numbered


def words_for(
    found: ConceptLabels,
    data: ConceptData,
    vocabulary: Vocabulary | None,
    concepts: Collection[int],
    clusterings: Clusterings | None = None,
) -> dict[int, Naming]:
    """The vocabulary's best words for some concepts. Those that were found in regions are named by the regions."""
    if vocabulary is None or not concepts:
        return {}
    tree = found.tree

    def name(rows: np.ndarray, x: np.ndarray, wanted: set[int], rules: Rules) -> dict[int, Naming]:
        members = found.labels[rows].T == 1
        groups = [Group(tree.names[n], int(tree.parents[n]), members[n], n in wanted) for n in range(len(tree))]
        return name_groups(x, groups, vocabulary, rules) if wanted else {}

    namings: dict[int, Naming] = {}
    by_subset = discovered_by_subset(tree)
    for clustering in clusterings.per_subset if clusterings else []:
        if latents := clustering.region_latents:
            wanted = set(concepts).intersection(by_subset[clustering.subset])
            namings |= name(latents.rows, latents.embeddings(), wanted, _FOR_REGIONS)
    rows = np.sort(data.train_and_val)[:: len(data.train_and_val) // _MOST_IMAGES + 1]
    return namings | name(rows, data.x[rows], set(concepts) - namings.keys(), Rules())
