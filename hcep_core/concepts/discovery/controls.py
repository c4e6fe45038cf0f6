"""A discovery's score against the bank, beside what plainer methods score."""

from collections.abc import Sequence

import numpy as np

from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.clustering.communities import FEWEST_MEMBERS
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, graph_sample
from hcep_core.concepts.discovery.matching import RECOVERED_F1, match_by_f1
from hcep_core.concepts.discovery.recipes.base import Recipe, Request, Split
from hcep_core.concepts.discovery.regions import Regions, view_of
from hcep_core.concepts.discovery.subsets import ParentSubset
from hcep_core.concepts.reports import Controls, Recovered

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
