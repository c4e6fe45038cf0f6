"""The steps of a discovery, in the order that a task takes them::

result = find_concepts(data, options, run)
controls = run_controls(result, data, options, run)
networks = train_networks(result.found, data, options, run, result.cem)
scores = score_networks(networks, data)
"""

from collections.abc import Mapping, Sequence

import numpy as np

from hcep_core.concepts.corrections import train_deep_hicem
from hcep_core.concepts.data import ConceptData, ConceptLabels
from hcep_core.concepts.discovery.clustering.communities import FEWEST_MEMBERS, projections_for
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, graph_sample, stabilities
from hcep_core.concepts.discovery.options import DiscoveryOptions, ParentSubset, discovered_by_subset
from hcep_core.concepts.discovery.recipes.base import DiscoveryResult
from hcep_core.concepts.discovery.recipes.registry import recipe_named
from hcep_core.concepts.discovery.regions import view_of
from hcep_core.concepts.interventions import score_network
from hcep_core.concepts.matching import RECOVERED_F1, attach_truth, match_by_f1
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.concepts.networks.training import train_cem, train_hicem
from hcep_core.concepts.reports import Controls, Recovered, Scores
from hcep_core.runtime.devices import computing_on
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.training import Run

_MOST_CHEAP_CONCEPTS = 100
"""Training grows with the top concepts times the classes. Up to here a model is cheap, and Intervene can use it."""
_KMEANS_SIZES = (2, 3, 4, 5, 6, 8, 12, 16, 24, 32, 48, 64)
_KMEANS_DIMENSIONS = 64
_SILHOUETTE_ROWS = 1500


def require_enough_images(data: ConceptData, options: DiscoveryOptions) -> None:
    """Refuse a discovery that would train for long and could find nothing."""
    subsets = options.subsets(data.provided)
    n_top = len(data.top_concepts)
    if not subsets or n_top <= _MOST_CHEAP_CONCEPTS:
        return
    seen = data.train_and_val
    largest = max(int(subset.holds(data.labels[subset.parent][seen]).sum()) for subset in subsets)
    if largest < FEWEST_TO_SPLIT:
        raise HcepError(
            f"Too few images to split anything: the largest concept has {largest}, and needs {FEWEST_TO_SPLIT}. "
            f"Training on all {n_top:,} would be slow and find nothing. Add images, or group the classes with "
            "`hcep build --hierarchy induce`. To train all the same, give --no-discovery."
        )


def find_concepts(data: ConceptData, options: DiscoveryOptions, run: Run) -> DiscoveryResult:
    """Split the provided concepts into finer ones, by the chosen recipe."""
    with computing_on(run.device):
        return recipe_named(options.recipe).find(data, options, run)


def run_controls(result: DiscoveryResult, data: ConceptData, options: DiscoveryOptions, run: Run) -> Controls | None:
    """How much of the bank the concepts recover, beside k-means and untrained autoencoders. None without a bank."""
    subsets = options.subsets(data.provided)
    parents = {subset.parent for subset in subsets}
    bank = [name for name in data.bank if data.owner(name) in parents]
    if not bank:
        return None
    run.progress("Running the controls", 0, 0)
    truth = data.columns(bank)[data.train_and_val].T
    untrained = result.untrained() if result.untrained else result.found

    def recovery(members: np.ndarray) -> Recovered:
        return Recovered(
            recovered=len(match_by_f1(members[:, data.train_and_val], truth, RECOVERED_F1)), kept=len(members)
        )

    return Controls(
        bank_size=len(bank),
        ours=recovery(result.found.discovered_members),
        kmeans=recovery(kmeans_under(subsets, data, run.seed)),
        untrained_hisae=recovery(untrained.discovered_members),
    )


def train_networks(
    found: ConceptLabels, data: ConceptData, options: DiscoveryOptions, run: Run, cem: ConceptNetwork | None = None
) -> dict[str, ConceptNetwork]:
    """The ``deep-hicem``, and for comparison a ``hicem`` and a ``cem``, which is trained unless it is given.

    The Deep-HiCEM's tree is that of ``found``, with its matches in the bank and its exclusive siblings marked.
    """
    recipe = recipe_named(options.recipe)
    cem = cem or train_cem(data, recipe.cem_plan, run)
    found = attach_truth(found, data)
    plan = recipe.plan_for(found, recipe.uses_bank(data, options))
    deep = train_deep_hicem(found, data, plan, run)
    return {"deep-hicem": deep, "cem": cem, "hicem": train_hicem(found, data, plan, run)}


def score_networks(networks: Mapping[str, ConceptNetwork], data: ConceptData) -> Scores:
    """The Deep-HiCEM's scores on the test images, with the CEM's accuracy beside them."""
    tree = networks["deep-hicem"].tree
    deep = score_network(networks["deep-hicem"], data)
    cem = score_network(networks["cem"], data)
    if (without := deep.get("without_leaks")) and (cem_without := cem.get("without_leaks")):
        without["cem_accuracy"] = cem_without["task_accuracy"]
    return {
        **deep,
        "cem_accuracy": cem["task_accuracy"],
        "n_discovered": int(tree.discovered.sum()),
        "n_matched": sum(concept.match is not None for concept in tree.concepts),
        "bank_size": len(data.bank),
        "unused_concepts": [tree.ids[concept] for concept in networks["deep-hicem"].unused],
    }


def stability_of(found: ConceptLabels, data: ConceptData, seed: int) -> dict[str, float]:
    """Each discovered concept's stability by id, for a recipe that keeps no clusterings."""
    stability = {}
    for subset, concepts in discovered_by_subset(found.tree).items():
        rows = data.train_and_val[subset.holds(data.labels[subset.parent][data.train_and_val])]
        rows = rows[graph_sample(len(rows), seed)]
        if len(rows) < FEWEST_TO_SPLIT:
            continue
        points = projections_for([data.x[rows]])[0](data.x[rows])
        values = stabilities(points, found.labels[rows][:, concepts].T == 1, seed)
        for concept, value in zip(concepts, values, strict=True):
            stability[found.tree.ids[concept]] = float(value)
    return stability


def kmeans_under(subsets: Sequence[ParentSubset], data: ConceptData, seed: int) -> np.ndarray:
    """(clusters, n) booleans: k-means in each subset, with k chosen by silhouette. No test image shapes it."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA
    from sklearn.metrics import silhouette_score

    clusters = [np.zeros((0, len(data.y)), bool)]
    for subset in subsets:
        view = view_of(subset, data)
        seen = view.x[view.is_seen]
        sample = np.unique(seen[graph_sample(len(seen), seed)], axis=0)
        if len(sample) < FEWEST_TO_SPLIT:
            continue
        analysis = PCA(min(_KMEANS_DIMENSIONS, *sample.shape), random_state=seed).fit(sample)
        points = analysis.transform(sample)
        sizes = [size for size in _KMEANS_SIZES if size * FEWEST_MEMBERS <= len(points)]
        models = [KMeans(size, n_init=2, random_state=seed).fit(points) for size in sizes]
        scores = [silhouette_score(points, m.labels_, sample_size=_SILHOUETTE_ROWS, random_state=seed) for m in models]
        best = models[int(np.argmax(scores))]
        members = np.zeros((best.n_clusters, len(data.y)), bool)
        members[best.predict(analysis.transform(view.x[view.is_inside])), view.rows[view.is_inside]] = True
        clusters.append(members)
    return np.concatenate(clusters)
