"""Running every method on one training set and one test set: their scores, and the first paper's curves."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.linear import Linear, fit_head
from hcep_core.pursuit.metrics import bootstrap_interval, calibration_error, mean_scores, mistake_heights, score_codes
from hcep_core.pursuit.solvers.base import Limits, TrainedSolver, TrainingSet
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method, untrained_methods
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent

_MOST_TRAINING_ROWS = 50_000
_LARGEST_HEAD = 50_000_000  # weights, of which training holds four copies; ImageNet's has 1.4 million
_MOST_CLASSES_TO_TRAIN = 1000  # on a CPU, unless the method is asked for by name
_CURVE_ROWS = 5000
_WARM_UP_ROWS = 128  # enough for flat OMP to compile its kernel
_BEAMS = (1, 2, 4, 8, 16, 32)
_HEAD_EPOCHS = 500
_QUICK_HEAD_EPOCHS = 100


class WithoutLeaks(TypedDict, total=False):
    """Only where some test images are leaked. None if all are."""

    accuracy_without_leaks: float | None
    head_accuracy_without_leaks: float | None
    precision_without_leaks: float | None
    recall_without_leaks: float | None


class MethodScores(WithoutLeaks):
    """One method's figures on a test set. Precision and recall are those of its atoms against the true path."""

    accuracy: float
    precision: float
    recall: float
    seconds: float
    head_accuracy: float | None
    mistake_height: float
    by_level: list[float]
    """For each level from the top, the share of answers under the right node."""
    intervals: dict[str, tuple[float, float]]
    """95% bootstrap intervals of the accuracy, precision and recall."""
    calibration_error: NotRequired[float]
    """Only for a method that gives its confidence."""


class Setting(TypedDict):
    """A method, and the one thing that its curve varies."""

    method: str
    beam: NotRequired[int]
    sparsity: NotRequired[int]
    shots: NotRequired[int]


class CurvePoint(Setting, WithoutLeaks):
    accuracy: float | None
    precision: float
    recall: float


class Curves(TypedDict):
    beam: list[CurvePoint]
    shots: list[CurvePoint]
    sparsity: list[CurvePoint]


class MethodComparison:
    """All methods on one training set. The trained ones need ``training``, and are trained when first used.

    Test sets are embeddings ``x`` (n, d), their true leaves (n,) and, if known, which of them are ``leaked`` (n,).
    """

    def __init__(
        self, pursuit: Pursuit, training: TrainingSet | None, weights: Mapping[str, Linear] | None = None
    ) -> None:
        self.pursuit = pursuit
        self.tree = pursuit.tree
        self.training = training
        self.weights = dict(weights or {})
        """The linear maps of the methods that have been trained, here or for a stored evaluation."""
        self._device = pursuit.backend.device

    @property
    def methods(self) -> list[str]:
        """The methods that this training set, or the lack of one, allows."""
        return list(SOLVERS) if self.training else untrained_methods()

    @property
    def default_methods(self) -> list[str]:
        """The methods that run if none is named. Among very many classes, training would dwarf the rest."""
        is_slow = self._device == "cpu" and len(self.tree.leaves) > _MOST_CLASSES_TO_TRAIN
        return untrained_methods() if is_slow else self.methods

    def omissions(self, chosen: Sequence[str]) -> list[str]:
        """Notes on what is left out for its cost, when the ``chosen`` methods, or else the default ones, are scored."""
        notes = []
        left_out = [method for method in self.methods if method not in self.default_methods]
        if left_out and not chosen:
            notes.append(
                f"With over {_MOST_CLASSES_TO_TRAIN:,} classes, {' and '.join(left_out)} train slowly on a CPU, and "
                "were left out. `hcep evaluate --method` runs them by name."
            )
        if self._is_head_too_large() and any(SOLVERS[method].is_sparse_code for method in chosen or SOLVERS):
            notes.append(
                f"No head was trained on the codes, as it would have over {_LARGEST_HEAD:,} weights. "
                "The accuracy beside it is that of the method's own answers."
            )
        return notes

    def with_shots(self, shots: int, seed: int = 0) -> "MethodComparison":
        """The same comparison, fitted on at most ``shots`` images a class."""
        few = self._require_training("a number of images a class").few(shots, seed)
        names = self.pursuit.fit.names_of(self.tree.classes)
        fit = fit_images(self.tree, few.embeddings, few.targets, seed, self._device, names=names)
        return MethodComparison(Pursuit(self.tree, fit, self.pursuit.backend), few)

    def codes(self, x: np.ndarray, method: str, sparsity: int | None = None, beam: int | None = None) -> Codes:
        """Any method's codes, of at most ``sparsity`` atoms."""
        kind = SOLVERS[check_method(method)]
        if not issubclass(kind, TrainedSolver):
            return self.pursuit.solve(x, method, beam, sparsity).first(sparsity)
        if method not in self.weights:
            self.weights[method] = kind.train(self.pursuit, self._training_sample)
        return kind(self.pursuit, self.weights[method]).solve(unit_rows(x), Limits(beam, sparsity))

    def score(
        self,
        x: np.ndarray,
        truth: np.ndarray,
        method: str,
        head: bool = True,
        progress: Progress = silent,
        leaked: np.ndarray | None = None,
    ) -> tuple[MethodScores, Codes]:
        """One method's scores and codes. ``seconds`` leaves training out."""
        if SOLVERS[check_method(method)].needs_training:
            progress(f"Training {method}", 0, 0)
        self.codes(x[:_WARM_UP_ROWS], method)
        started = time.perf_counter()
        codes = self.codes(x, method)
        seconds = time.perf_counter() - started

        scores = score_codes(self.tree, codes, truth)
        heights = mistake_heights(self.tree, codes.answers, truth)
        by_head = self._head_is_right(codes, truth, method, progress=progress) if head else None
        result: MethodScores = mean_scores(leaked, **scores, head_accuracy=by_head)
        result["seconds"] = seconds
        result["mistake_height"] = float(heights[heights > 0].mean()) if heights.any() else 0.0
        result["by_level"] = [
            float((self.tree.at_level(codes.answers, level) == self.tree.at_level(truth, level)).mean())
            for level in range(1, self.tree.depth + 1)
        ]
        result["intervals"] = {name: bootstrap_interval(values) for name, values in scores.items()}
        if codes.confidence is not None:
            result["calibration_error"] = calibration_error(codes.confidence, scores["accuracy"])
        return result, codes

    def curves(self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray, progress: Progress = silent) -> Curves:
        """All three curves, on at most 5,000 evenly spaced test rows, with briefly trained heads."""
        every = math.ceil(len(x) / _CURVE_ROWS)
        x = x[::every]
        truth = truth[::every]
        leaked = leaked[::every]
        progress("Drawing curves", 0, 3)
        beam = self.beam_curve(x, truth, leaked)
        progress("Drawing curves", 1, 3)
        sparsity = self.sparsity_curve(x, truth, leaked, _QUICK_HEAD_EPOCHS)
        progress("Drawing curves", 2, 3)
        return Curves(beam=beam, shots=self._shots_curve(x, truth, leaked), sparsity=sparsity)

    def beam_curve(self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray | None = None) -> list[CurvePoint]:
        """Figure 10: the scores at each width of the beam."""
        methods = [method for method in self.default_methods if SOLVERS[method].has_beam]
        return [
            self._point(Setting(method=method, beam=beam), self.codes(x, method, beam=beam), truth, leaked)
            for method, beam in product(methods, _BEAMS)
        ]

    def sparsity_curve(
        self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray | None = None, epochs: int = _HEAD_EPOCHS
    ) -> list[CurvePoint]:
        """Figures 7 and 8. A path cut short names no class, so accuracy here is that of the paper's head."""
        methods = [method for method in self.default_methods if SOLVERS[method].is_sparse_code]
        sparsities = np.unique(np.linspace(1, self.tree.depth, 6).round().astype(int)).tolist()
        points = []
        for method, sparsity in product(methods, sparsities):
            codes = self.codes(x, method, sparsity)
            point = self._point(Setting(method=method, sparsity=sparsity), codes, truth, leaked)
            by_head = self._head_is_right(codes, truth, method, sparsity, epochs)
            points.append(point | mean_scores(leaked, accuracy=by_head))
        return points

    def _shots_curve(self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray) -> list[CurvePoint]:
        """Table 1: the scores with one, five and all of a class's images."""
        if self.training is None:
            return []
        largest = self.training.most_shots
        points = []
        for shots in [*(count for count in (1, 5) if count < largest), largest]:
            comparison = self if shots == largest else self.with_shots(shots)
            for method in self.default_methods:
                codes = comparison.codes(x, method)
                points.append(self._point(Setting(method=method, shots=shots), codes, truth, leaked))
        return points

    def _point(self, setting: Setting, codes: Codes, truth: np.ndarray, leaked: np.ndarray | None) -> CurvePoint:
        return setting | mean_scores(leaked, **score_codes(self.tree, codes, truth))

    def _head_is_right(
        self,
        codes: Codes,
        truth: np.ndarray,
        method: str,
        sparsity: int | None = None,
        epochs: int = _HEAD_EPOCHS,
        progress: Progress = silent,
    ) -> np.ndarray | None:
        """(n,) booleans, for the paper's head: a linear classifier on the method's codes. None if it can have none."""
        if self.training is None or not SOLVERS[method].is_sparse_code or self._is_head_too_large():
            return None
        progress(f"Training a head on the codes of {method}", 0, 0)
        sample = self._training_sample
        known = self.codes(sample.embeddings, method, sparsity).sparse(len(self.tree))
        head = fit_head(known, sample.targets, len(self.tree.leaves), epochs, self._device)
        logits = head(codes.sparse(len(self.tree)))
        return self.tree.leaves[logits.argmax(1)] == truth

    def _is_head_too_large(self) -> bool:
        return self.training is not None and len(self.tree) * len(self.tree.leaves) > _LARGEST_HEAD

    @cached_property
    def _training_sample(self) -> TrainingSet:
        """What heads and trained methods learn from: about 50,000 unit embeddings at most, all with a target."""
        training = self._require_training("a trained method")
        if np.count_nonzero(training.targets >= 0) > _MOST_TRAINING_ROWS:
            training = training.few(max(_MOST_TRAINING_ROWS // len(self.tree.leaves), 2))
        rows = np.flatnonzero(training.targets >= 0)
        return TrainingSet(unit_rows(training.embeddings[rows]), training.targets[rows], training.validation[rows])

    def _require_training(self, what: str) -> TrainingSet:
        if self.training is None:
            raise HcepError(f"This workspace has no training images, which {what} needs. Build one from images.")
        return self.training
