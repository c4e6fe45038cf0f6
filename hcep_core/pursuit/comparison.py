"""Comparing methods on held-out embeddings."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NotRequired, TypedDict

import numpy as np

from hcep_core.linalg.vectors import unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.linear import Linear, fit_head
from hcep_core.pursuit.metrics import (
    bootstrap_interval,
    calibration_error,
    level_accuracies,
    mean_scores,
    mistake_heights,
    score_codes,
)
from hcep_core.pursuit.parameters import Training
from hcep_core.pursuit.solvers.base import Limits, Solver, TrainedSolver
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


class Intervals(TypedDict):
    """95% bootstrap intervals."""

    accuracy: tuple[float, float]
    precision: tuple[float, float]
    recall: tuple[float, float]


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
    intervals: Intervals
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
    """All methods on one training set. The trained ones need ``training``, and are fitted when first used."""

    def __init__(
        self, pursuit: Pursuit, training: Training | None, weights: Mapping[str, Linear] | None = None
    ) -> None:
        self.weights = dict(weights or {})
        """By method, those that have been trained, now or for a stored evaluation."""
        self.pursuit = pursuit
        self.tree = pursuit.tree
        self.training = training
        self._device = pursuit.backend.device

    @property
    def methods(self) -> list[str]:
        """Those that this training set, or the lack of one, allows."""
        return list(SOLVERS) if self.training else untrained_methods()

    @property
    def default_methods(self) -> list[str]:
        """Those of ``methods`` that are run unasked. Among very many classes, training would dwarf the rest."""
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

    def _is_head_too_large(self) -> bool:
        return self.training is not None and len(self.tree) * len(self.tree.leaves) > _LARGEST_HEAD

    def with_shots(self, shots: int, seed: int = 0) -> "MethodComparison":
        few = self._require("a number of images a class").few(shots, seed)
        names = self.pursuit.fit.names_of(self.tree.classes)
        fit = fit_images(self.tree, few.embeddings, few.targets, seed=seed, device=self._device, names=names)
        return MethodComparison(Pursuit(self.tree, fit, self.pursuit.backend), few)

    def _require(self, what: str) -> Training:
        if self.training is None:
            raise HcepError(f"This workspace has no training images, which {what} needs. Build one from images.")
        return self.training

    @cached_property
    def _sample(self) -> Training:
        training = self._require("a trained method")
        rows = np.flatnonzero(training.targets >= 0)
        if len(rows) > _MOST_TRAINING_ROWS:
            training = training.few(max(_MOST_TRAINING_ROWS // len(self.tree.leaves), 2))
            rows = np.arange(len(training.targets))
        return Training(unit_rows(training.embeddings[rows]), training.targets[rows], training.validation[rows])

    @cached_property
    def _trained(self) -> Pursuit:
        return Pursuit(self.tree, self.pursuit.fit, self.pursuit.backend, self._sample)

    def _trained_solver(self, method: str) -> Solver:
        kind = SOLVERS[method]
        if issubclass(kind, TrainedSolver) and method in self.weights:
            return kind(self.pursuit, self.weights[method])
        solver = self._trained.solver(method)
        if isinstance(solver, TrainedSolver):
            self.weights[method] = solver.weights
        return solver

    def codes(self, x: np.ndarray, method: str, sparsity: int | None = None, beam: int | None = None) -> Codes:
        if SOLVERS[check_method(method)].needs_training:
            return self._trained_solver(method).solve(unit_rows(x), Limits(beam, sparsity))
        return self.pursuit.solve(x, method, beam, sparsity).first(sparsity)

    def _head_is_right(
        self,
        codes: Codes,
        truth: np.ndarray,
        method: str,
        sparsity: int | None,
        epochs: int,
        progress: Progress = silent,
    ) -> np.ndarray | None:
        if self.training is None or not SOLVERS[method].is_sparse_code or self._is_head_too_large():
            return None
        progress(f"Training a head on the codes of {method}", 0, 0)
        known = self.codes(self._sample.embeddings, method, sparsity).sparse(len(self.tree))
        head = fit_head(known, self._sample.targets, len(self.tree.leaves), epochs, self._device)
        logits = head(codes.sparse(len(self.tree)))
        answers = self.tree.leaves[logits.argmax(1)]
        return answers == truth

    def score(
        self,
        x: np.ndarray,
        truth: np.ndarray,
        method: str,
        head: bool = True,
        progress: Progress = silent,
        leaked: np.ndarray | None = None,
    ) -> tuple[MethodScores, Codes]:
        """One method's figures on embeddings (n, d) with their true leaves. ``seconds`` leaves training out."""
        if SOLVERS[check_method(method)].needs_training:
            progress(f"Training {method}", 0, 0)
        self.codes(x[:_WARM_UP_ROWS], method)
        started = time.perf_counter()
        codes = self.codes(x, method)
        seconds = time.perf_counter() - started
        scores = score_codes(self.tree, codes, truth)
        heights = mistake_heights(self.tree, codes.answers, truth)
        by_head = self._head_is_right(codes, truth, method, None, _HEAD_EPOCHS, progress) if head else None
        result: MethodScores = mean_scores(leaked, **scores, head_accuracy=by_head)
        result["seconds"] = seconds
        result["mistake_height"] = float(heights[heights > 0].mean()) if heights.any() else 0.0
        result["by_level"] = level_accuracies(self.tree, codes.answers, truth)
        result["intervals"] = Intervals(
            accuracy=bootstrap_interval(scores["accuracy"]),
            precision=bootstrap_interval(scores["precision"]),
            recall=bootstrap_interval(scores["recall"]),
        )
        if codes.confidence is not None:
            result["calibration_error"] = calibration_error(codes.confidence, scores["accuracy"])
        return result, codes

    def _point(self, codes: Codes, truth: np.ndarray, setting: Setting, leaked: np.ndarray | None) -> CurvePoint:
        return setting | mean_scores(leaked, **score_codes(self.tree, codes, truth))

    def sparsity_curve(
        self, x: np.ndarray, truth: np.ndarray, epochs: int = _HEAD_EPOCHS, leaked: np.ndarray | None = None
    ) -> list[CurvePoint]:
        """Figures 7 and 8. A path cut short names no class, so accuracy here is that of the paper's head."""
        methods = [method for method in self.default_methods if SOLVERS[method].is_sparse_code]
        sparsities = np.unique(np.linspace(1, self.tree.depth, 6).round().astype(int)).tolist()
        points = []
        for method in methods:
            for sparsity in sparsities:
                codes = self.codes(x, method, sparsity)
                point = self._point(codes, truth, Setting(method=method, sparsity=sparsity), leaked)
                by_head = self._head_is_right(codes, truth, method, sparsity, epochs)
                points.append(point | mean_scores(leaked, accuracy=by_head))
        return points

    def beam_curve(self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray | None = None) -> list[CurvePoint]:
        """Figure 10."""
        method = "hierarchical-omp"
        points = []
        for beam in _BEAMS:
            codes = self.codes(x, method, beam=beam)
            points.append(self._point(codes, truth, Setting(method=method, beam=beam), leaked))
        return points

    def shots_curve(
        self, x: np.ndarray, truth: np.ndarray, shots: Sequence[int], leaked: np.ndarray | None = None
    ) -> list[CurvePoint]:
        """Table 1."""
        points = []
        for count in shots:
            points += self.with_shots(count)._every_method(x, truth, count, leaked)
        return points

    def _every_method(
        self, x: np.ndarray, truth: np.ndarray, shots: int, leaked: np.ndarray | None
    ) -> list[CurvePoint]:
        return [
            self._point(self.codes(x, method), truth, Setting(method=method, shots=shots), leaked)
            for method in self.default_methods
        ]

    def curves(self, x: np.ndarray, truth: np.ndarray, leaked: np.ndarray, progress: Progress = silent) -> Curves:
        """All three curves, on at most 5,000 evenly spaced test rows, with briefly trained heads."""
        every = math.ceil(len(x) / _CURVE_ROWS)
        x = x[::every]
        truth = truth[::every]
        leaked = leaked[::every]
        progress("Drawing curves", 0, 3)
        beam = self.beam_curve(x, truth, leaked)
        progress("Drawing curves", 1, 3)
        sparsity = self.sparsity_curve(x, truth, _QUICK_HEAD_EPOCHS, leaked)
        progress("Drawing curves", 2, 3)
        shots = []
        if self.training:
            largest = int(np.bincount(self.training.targets[self.training.targets >= 0]).max())
            shots = self.shots_curve(x, truth, [count for count in (1, 5) if count < largest], leaked)
            shots += self._every_method(x, truth, largest, leaked)
        return Curves(beam=beam, shots=shots, sparsity=sparsity)
