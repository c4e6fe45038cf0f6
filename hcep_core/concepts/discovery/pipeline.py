"""Discovery from end to end: splitting, then training and scoring a Deep-HiCEM, a HiCEM and a CEM."""

from dataclasses import dataclass, replace
from functools import cache, partial

from hcep_core.concepts.data import ConceptData, Labelled
from hcep_core.concepts.discovery.clustering.fit import FEWEST_TO_SPLIT, graph_sample, stabilities
from hcep_core.concepts.discovery.clustering.projection import projections_for
from hcep_core.concepts.discovery.matching import attach_truth
from hcep_core.concepts.discovery.recipes.base import Recipe, Request
from hcep_core.concepts.discovery.subsets import Splitting, discovered_by_subset
from hcep_core.concepts.interventions.curves import score_network
from hcep_core.concepts.networks.base import ConceptNetwork
from hcep_core.concepts.networks.deep import DeepNetwork
from hcep_core.concepts.networks.hicem import HiCEM
from hcep_core.concepts.networks.training import Plan, train_network
from hcep_core.concepts.reports import Scores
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
