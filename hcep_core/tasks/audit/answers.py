"""Running the user's model over a workspace, and judging whether its answers can be trusted."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.stats import binomtest

from hcep_core.audit.properties import measure_properties
from hcep_core.classifiers.base import Outputs
from hcep_core.datasets.dataset import TEST
from hcep_core.hierarchy.edits import keep_classes
from hcep_core.linalg.sampling import shuffled_ranks
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.parameters import Fit
from hcep_core.runtime.errors import HcepError, name_some
from hcep_core.tasks.audit.model import OwnModel

_MOST_SAMPLED = 6000
_FEWEST_SAMPLED_A_CLASS = 20
_LEAST_VARIATION = 0.01
_LEAST_SKILL = 0.2
"""The share of the way from chance to a perfect balanced accuracy."""
_MOST_SUGGESTED = 10
_ADVICE = (
    "That is more likely a mistake than a finding. Check that the weights are trained ones, how the pictures are "
    "prepared (--size, --crop, --mean, --std), and how the classes are matched (--classes, --match). If all "
    "that is right, audit it --anyway."
)


@dataclass(frozen=True)
class Answers:
    outputs: np.ndarray
    """(n,): each image's likeliest, or -1 if it was not seen."""
    confidence: np.ndarray
    statistics: dict[str, np.ndarray]
    """For each property of whole pictures, (n, ·)."""
    rows: np.ndarray
    """A sample of the labelled images of the model's classes, in order."""
    sample: Outputs
    """For those."""


def run_model(model: OwnModel) -> Answers:
    workspace = model.workspace
    truth = model.truth
    share = max(_FEWEST_SAMPLED_A_CLASS, _MOST_SAMPLED // len(np.unique(truth)))
    is_sampled = (truth >= 0) & (shuffled_ranks(truth, workspace.seed) < share)
    wanted = np.flatnonzero(~workspace.labelling.dropped).tolist()

    def look(row: int) -> tuple[Outputs, dict[str, np.ndarray]]:
        picture = model.picture(row)
        return model.classifier([picture]), measure_properties(picture)

    outputs = np.full(len(truth), -1, np.int32)
    confidence = np.zeros(len(truth), np.float32)
    statistics: dict[str, np.ndarray] = {}
    sample = {}
    for row, (own, properties) in model.each(look, wanted, "Running the model"):
        if not np.isfinite(own.probabilities).all():
            raise HcepError(f"The model gives NaN or infinity for '{workspace.images.file(row)}'. Check its weights.")
        outputs[row] = own.probabilities.argmax()
        confidence[row] = own.probabilities.max()
        statistics = statistics or {key: np.full((len(truth), len(own)), np.nan) for key, own in properties.items()}
        for key, values in properties.items():
            statistics[key][row] = values
        if is_sampled[row]:
            sample[row] = own
    model.require_pictures(int((outputs >= 0).sum()) if sample else 0, len(wanted))
    gathered = Outputs(*map(np.concatenate, zip(*sample.values(), strict=True)))
    return Answers(outputs, confidence, statistics, np.array(list(sample)), gathered)


def too_few_matched(model: OwnModel) -> str | None:
    if len(np.unique(model.truth[model.truth >= 0])) > 1:
        return None
    workspace = model.workspace
    return (
        f"Of the model's {len(model.names):,} classes ({name_some(model.names, 3)}), fewer than two match those that "
        f"'{workspace.name}' has images of ({name_some(workspace.tree.classes, 3)}). Match them on the Audit page, or "
        "with --classes or --match."
    )


def problem_with(model: OwnModel, answers: Answers) -> str | None:
    """Why the answers say nothing about the model, if they do not."""
    probabilities = answers.sample.probabilities
    truth = model.truth[answers.rows]
    classes, y, sizes = np.unique(truth, return_inverse=True, return_counts=True)
    outputs = probabilities.argmax(1)
    if probabilities.std(0).sum() < _LEAST_VARIATION or len(np.unique(outputs)) == 1:
        return f"The model's outputs hardly vary from picture to picture. {_ADVICE}"

    is_right = model.nodes[outputs] == truth
    balanced = float((np.bincount(y, is_right) / sizes).mean())
    chance = 1 / len(classes)
    halfway = (1 + chance) / 2
    could_be_luck = balanced <= halfway and binomtest(round(balanced * len(y)), len(y), chance, "greater").pvalue > 0.01
    if balanced >= chance + _LEAST_SKILL * (1 - chance) and not could_be_luck:
        return None
    problem = f"The model's accuracy, as a mean over the classes, is {balanced:.0%}, where chance gives {chance:.0%}."
    recalls = np.zeros((len(model.nodes), len(classes)))
    np.add.at(recalls, (outputs, y), 1 / sizes[y])
    best = linear_sum_assignment(recalls, maximize=True)
    if len(classes) <= _MOST_SUGGESTED and (reached := recalls[best].sum() / len(classes)) > halfway:
        pairs = ", ".join(f"{output}={model.label_of(classes[own])}" for output, own in zip(*best, strict=True))
        return f"{problem} Its classes seem to be mismatched: with {pairs} it would be {reached:.0%}. Use --match."
    return f"{problem} {_ADVICE}"


def fit_to_features(model: OwnModel, answers: Answers) -> Fit | None:
    """Prototypes for the workspace's classes among the features of the model's last layer, if that is linear."""
    workspace = model.workspace
    features = answers.sample.features
    kept = (workspace.images.split[answers.rows] != TEST) & features.any(1)
    labels = workspace.labelling.texts[answers.rows[kept]]
    if len(set(labels)) < 2:
        return None
    tree = keep_classes(workspace.tree, set(labels))
    targets = np.searchsorted(tree.leaves, tree.leaves_of(labels))
    return fit_images(tree, features[kept], targets, workspace.seed, workspace.device)
