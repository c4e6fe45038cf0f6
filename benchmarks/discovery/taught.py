"""Correcting discovered concepts after a simulated person has answered about each, on training images alone.

The person takes a discovered concept for the bank concept that it best matches there, one to one, and repairs it. They
then teach the rest of the bank by name, each from one image that shows it. A seed draws those images and the slips.
"""

import shutil
from collections.abc import Mapping

import numpy as np

from benchmarks.discovery.corrections import Figures, head_alone, model_of, report_runs
from benchmarks.measure import report
from hcep_core import retrain_concepts, teach_concept
from hcep_core.concepts.interventions import Intervener, corrected_accuracy
from hcep_core.concepts.matching import match_by_f1
from hcep_core.concepts.networks.layers import ConceptNetwork
from hcep_core.store.manifest import own_folder
from hcep_core.store.workspace import read_workspace
from hcep_core.tasks.discover.model import ConceptModel, load_model

WORKSPACES = ("mnist-add", "shapes")
ANSWERS = 30
GRID = 10
COPY = "simulated-teaching"


def teach(model: ConceptModel, name: str, meant: str, slips: float, rng: np.random.Generator, is_new: bool) -> None:
    """Answer about the concept ``name`` as if it were the bank's ``meant``."""
    data = model.data
    truth = dict(zip(model.rows[data.train].tolist(), data.labels[meant][data.train] == 1, strict=True))
    first = [int(rng.choice([row for row in truth if truth[row]]))] if is_new else []
    owner = data.owner(meant)
    under = owner if is_new and owner and meant in data.bank_below(owner, True) else None
    asked = teach_concept(COPY, name, yes=first, under=under, ask=GRID - len(first))["ask"]
    for left in reversed(range(0, ANSWERS, GRID)):
        answers = {question["row"]: truth[question["row"]] != (rng.random() < slips) for question in asked}
        yes = [row for row in answers if answers[row]]
        no = [row for row in answers if not answers[row]]
        asked = teach_concept(COPY, name, yes=yes, no=no, ask=min(left, GRID))["ask"]


def errors_removed(network: ConceptNetwork, model: ConceptModel, meanings: Mapping[str, str]) -> Figures:
    """With the concepts of ``meanings`` corrected, each by the bank concept that the person meant."""
    data = model.data
    tree = network.tree
    meant = {tree.find(name): bank for name, bank in meanings.items()}
    truth = data.columns([meant.get(concept) for concept in range(len(tree))])[data.test]
    intervener = Intervener(network, data.x[data.test])
    before = intervener.unaided.accuracy(data.y[data.test])
    after = corrected_accuracy(intervener, truth, data.y[data.test], list(meant))
    return {"accuracy": before, "corrected": after, "share of errors removed": (after - before) / (1 - before)}


def after_retraining(meanings: Mapping[str, str]) -> tuple[Figures, Figures]:
    """The figures, and their control."""
    retrain_concepts(COPY)
    model = load_model(read_workspace(COPY))
    return errors_removed(model.network, model, meanings), errors_removed(head_alone(model.network), model, meanings)


def main(seeds: int) -> None:
    for name in WORKSPACES:
        model = model_of(name)
        data = model.data
        found = model.findings.for_training(data.test)
        ids = np.array(found.tree.ids)[found.tree.discovered].tolist()
        matches = match_by_f1(found.discovered_members[:, data.train], data.columns(data.bank)[data.train].T)
        repaired = {ids[concept]: data.bank[bank] for bank, concept in matches.items()}
        missed = {f"new {n}": bank for n, bank in enumerate(data.bank) if bank not in repaired.values()}
        report(f"{name}: bank concepts that a discovered one resembles", f"{len(repaired)} of {len(data.bank)}")
        untaught = [
            [errors_removed(network, model, repaired)] for network in (model.network, head_alone(model.network))
        ]
        report_runs(f"{name}, no answers", *untaught)

        stages = {"repaired": repaired, "and the rest taught by name": missed}
        for slips in (0.0, 0.1):
            results: dict[str, list[tuple[Figures, Figures]]] = {stage: [] for stage in stages}
            for seed in range(seeds):
                rng = np.random.default_rng(seed)
                shutil.copytree(own_folder(name), own_folder(COPY))
                try:
                    meanings: dict[str, str] = {}
                    for stage, concepts in stages.items():
                        for concept, meant in concepts.items():
                            teach(model, concept, meant, slips, rng, is_new=concept in missed)
                        meanings |= concepts
                        results[stage].append(after_retraining(meanings))
                finally:
                    shutil.rmtree(own_folder(COPY))
            for stage, pairs in results.items():
                report_runs(f"{name}, {slips:.0%} wrong, {stage}", *zip(*pairs, strict=True))
