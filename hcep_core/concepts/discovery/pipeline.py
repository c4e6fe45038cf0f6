"""Discovery from end to end: splitting, then training and scoring a Deep-HiCEM, a HiCEM and a CEM."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.clustering.communities import FEWEST_MEMBERS
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, graph_sample, stabilities
from hcep_core.concepts.discovery.clustering.projection import projections_for
from hcep_core.concepts.discovery.matching import RECOVERED_F1, attach_truth, match_by_f1
from hcep_core.concepts.discovery.options import ParentSubset, Splitting, discovered_by_subset
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.regions import Regions, view_of
from hcep_core.concepts.interventions import score_network
from hcep_core.concepts.networks.layers import ConceptNetwork, DeepNetwork, HiCEM
from hcep_core.concepts.networks.training import Plan, train_network
from hcep_core.concepts.reports import Controls, Recovered, Scores
from hcep_core.concepts.tree import Concept, ConceptTree
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.training import Run

# MERGED Refusing a discovery that would train for long and could find nothing.
_MOST_CHEAP_CONCEPTS = 100
"""Training grows with the top concepts times the classes. Up to here a model is cheap, and Intervene can use it."""


def require_enough_images(data: ConceptData, how: Splitting) -> None:
    subsets = how.subsets(data.provided)
    n_top = len(data.provided.children(-1))
    if not subsets or n_top <= _MOST_CHEAP_CONCEPTS:
        return
    seen = data.seen
    largest = max(int(subset.holds(data.labels[subset.parent][seen]).sum()) for subset in subsets)
    if largest < FEWEST_TO_SPLIT:
        raise HcepError(
            f"Too few images to split anything: the largest concept has {largest}, and needs {FEWEST_TO_SPLIT}. "
            f"Training on all {n_top:,} would be slow and find nothing. Add images, or group the classes with "
            "`hcep build --hierarchy induce`. To train all the same, give --no-discovery."
        )


# MERGED Discovery from end to end: splitting, then a Deep-HiCEM with a HiCEM and a CEM beside it, and their scores.
@dataclass(frozen=True)
class Trained:
    found: Labelled
    networks: dict[str, ConceptNetwork]
    """By name: ``deep-hicem``, and for comparison ``cem`` and ``hicem``."""


def request_for(data: ConceptData, recipe: Recipe, how: Splitting, run: Run) -> Request:
    how = how if recipe.reads_finer_labels else replace(how, use_bank=False)
    return Request(data, how, cache(partial(train_cem, data, recipe.cem_plan, run)), run)


def train_cem(data: ConceptData, plan: Plan, run: Run) -> ConceptNetwork:
    flat = ConceptTree(Concept(concept.id, concept.name) for concept in data.provided.concepts)
    return train_network(DeepNetwork, Labelled(flat, data.truth(flat)), data, plan, run, "Training the CEM")


def train_hicem(found: Labelled, data: ConceptData, plan: Plan, run: Run) -> ConceptNetwork:
    """On the first two levels."""
    count = found.tree.levels[:2][-1].stop
    upper = Labelled(ConceptTree(found.tree.concepts[:count]), found.labels[:, :count])
    return train_network(HiCEM, upper, data, plan, run, "Training the HiCEM")


def train_on(found: Labelled, recipe: Recipe, request: Request) -> Trained:
    data = request.data
    cem = request.cem()
    found = attach_truth(found, data)
    plan = recipe.plan_for(found, request.uses_bank)
    deep = train_network(DeepNetwork, found, data, plan, request.run, "Training the Deep-HiCEM")
    hicem = train_hicem(found, data, plan, request.run)
    return Trained(replace(found, tree=deep.tree), {"deep-hicem": deep, "cem": cem, "hicem": hicem})


def discover(data: ConceptData, recipe: Recipe, how: Splitting, run: Run) -> Trained:
    request = request_for(data, recipe, how, run)
    return train_on(recipe.split(request).found, recipe, request)


def score(trained: Trained, data: ConceptData) -> Scores:
    tree = trained.found.tree
    deep = score_network(trained.networks["deep-hicem"], data)
    cem = score_network(trained.networks["cem"], data)
    if (without := deep.get("without_leaks")) and (cem_without := cem.get("without_leaks")):
        without["cem_accuracy"] = cem_without["task_accuracy"]
    return {
        **deep,
        "cem_accuracy": cem["task_accuracy"],
        "n_discovered": int(tree.discovered.sum()),
        "n_matched": sum(concept.match is not None for concept in tree.concepts),
        "bank_size": len(data.bank),
    }


def stability_of(found: Labelled, data: ConceptData, seed: int) -> dict[str, float]:
    """By id, for a recipe that grew no forest. It is measured alike: against graphs of resamples of each side."""
    stability = {}
    for subset, concepts in discovered_by_subset(found.tree).items():
        rows = data.seen[subset.holds(data.labels[subset.parent][data.seen])]
        rows = rows[graph_sample(len(rows), seed)]
        if len(rows) < FEWEST_TO_SPLIT:
            continue
        points = projections_for([data.x[rows]])[0](data.x[rows])
        values = stabilities(points, found.labels[rows][:, concepts].T == 1, seed)
        for concept, value in zip(concepts, values, strict=True):
            stability[found.tree.ids[concept]] = float(value)
    return stability


_KMEANS_SIZES = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_KMEANS_DIMENSIONS = 64
_SILHOUETTE_ROWS = 1500


def recovery(labels: np.ndarray, truth: np.ndarray) -> Recovered:
    """Of truths (bank, n) by sets of images (concepts, n)."""
    return Recovered(recovered=len(match_by_f1(labels, truth, RECOVERED_F1)), kept=len(labels))


def kmeans_under(
    subsets: Sequence[ParentSubset], data: ConceptData, seed: int, regions: Regions | None = None
) -> np.ndarray:
    """(clusters, n): k-means under each side, with k chosen by silhouette. It is fitted on the seen rows alone."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.metrics import silhouette_score

    clusters = [np.zeros((0, len(data.y)), bool)]
    for subset in subsets:
        view = view_of(subset, data, regions)
        inside = subset.holds(data.labels[subset.parent][view.rows])
        seen = view.x[view.seen_in(subset, data)]
        sample = np.unique(seen[graph_sample(len(seen), seed)], axis=0)
        if len(sample) < FEWEST_TO_SPLIT:
            continue
        analysis = PCA(min(_KMEANS_DIMENSIONS, *sample.shape), random_state=seed).fit(sample)
        points = analysis.transform(sample)
        sizes = [size for size in _KMEANS_SIZES if size * FEWEST_MEMBERS <= len(points)]
        models = [KMeans(size, n_init=2, random_state=seed).fit(points) for size in sizes]
        merits = [silhouette_score(points, m.labels_, sample_size=_SILHOUETTE_ROWS, random_state=seed) for m in models]
        best = models[int(np.argmax(merits))]
        members = np.zeros((best.n_clusters, len(data.y)), bool)
        members[best.predict(analysis.transform(view.x[inside])), view.rows[inside]] = True
        clusters.append(members)
    return np.concatenate(clusters)


def recovery_of(found: Labelled, data: ConceptData, truth: np.ndarray) -> Recovered:
    labels = found.labels[data.seen][:, found.tree.discovered].T == 1
    return recovery(labels, truth)


def run_controls(recipe: Recipe, request: Request, split: Split) -> Controls | None:
    data = request.data
    subsets = request.how.subsets(data.provided)
    parents = {subset.parent for subset in subsets}
    bank = [name for name in data.bank if data.owner(name) in parents]
    if not bank:
        return None
    request.run.progress("Running the controls", 0, 0)
    clusters = kmeans_under(subsets, data, request.run.seed, request.regions)
    truth = data.columns(bank)[data.seen].T
    return Controls(
        bank_size=len(bank),
        ours=recovery_of(split.found, data, truth),
        kmeans=recovery(clusters[:, data.seen], truth),
        untrained_hisae=recovery_of(recipe.untrained(request, split), data, truth),
    )
