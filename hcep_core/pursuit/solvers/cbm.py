"""The first paper's concept bottleneck model (CBM): a logistic unit a node, on if the node is on the image's path."""

import numpy as np

from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.linear import SATURATED, Linear, fit_linear
from hcep_core.pursuit.solvers.base import Limits, Problem, TrainedSolver, TrainingSet
from hcep_core.runtime.devices import Array

_EPOCHS = 500


class Bottleneck(TrainedSolver):
    gives_path = False

    @staticmethod
    def train(problem: Problem, training: TrainingSet) -> Linear:
        tree = problem.tree
        on_path = Codes.along(tree, tree.leaves[training.targets]).dense(len(tree))
        return fit_linear(training.embeddings, on_path, len(tree), _sigmoid_error, 0.0, _EPOCHS, problem.backend.device)

    def solve(self, x: np.ndarray, limits: Limits) -> Codes:
        """The nodes that are on, strongest first, or the ``max_steps`` strongest. The answer is the likeliest leaf."""
        logits = self.weights(x)
        most_on = int((logits > 0).sum(1).max())
        count = limits.max_steps or max(most_on, 1)
        nodes = np.argsort(-logits, axis=1, kind="stable")[:, :count]
        strengths = np.take_along_axis(logits, nodes, axis=1)
        probabilities = (1 + np.tanh(strengths / 2)) / 2  # the sigmoid, in a form that cannot overflow
        answers = self.tree.leaves[logits[:, self.tree.leaves].argmax(1)]
        if limits.max_steps:
            return Codes(nodes, probabilities, answers)
        on = strengths > 0
        return Codes(np.where(on, nodes, -1), np.where(on, probabilities, 0), answers)


def _sigmoid_error(logits: Array, on_path: Array) -> Array:
    """The gradient of binary cross-entropy."""
    return logits.clamp_min_(-SATURATED).sigmoid_().sub_(on_path)
