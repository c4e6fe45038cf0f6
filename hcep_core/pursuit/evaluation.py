"""Comparing methods on held-out embeddings."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hcep_core.errors import HcepError
from hcep_core.progress import Progress, silent
from hcep_core.pursuit import metrics
from hcep_core.pursuit.arrays import unit_rows
from hcep_core.pursuit.dictionary import Codes
from hcep_core.pursuit.fitting import fit_images
from hcep_core.pursuit.model import Pursuit
from hcep_core.pursuit.solvers.base import Limits
from hcep_core.pursuit.solvers.registry import SOLVERS, check_method, untrained_methods
from hcep_core.pursuit.training_set import Training

_MOST_TRAINING_ROWS = 50_000
_LARGEST_HEAD = 2e9  # rows x nodes x classes; beyond it 500 epochs take many minutes on a CPU
_CURVE_ROWS = 5000
_HEAD_EPOCHS, _QUICK_HEAD_EPOCHS = 500, 100


class Contest:
    """All methods on one training set. The trained ones need ``training``, and are fitted when first used."""

    def __init__(self, pursuit: Pursuit, training: Training | None) -> None:
        self.pursuit, self.tree, self.training, self._device = pursuit, pursuit.tree, training, pursuit.backend.device

    @property
    def methods(self) -> list[str]:
        """Those that this training set, or the lack of one, allows."""
        return list(SOLVERS) if self.training else untrained_methods()

    def with_shots(self, shots: int, seed: int = 0) -> "Contest":
        few = self._require("a number of images a class").few(shots, seed)
        fit = fit_images(self.tree, few.embeddings, few.targets, seed=seed, device=self._device)
        return Contest(Pursuit(self.tree, fit, self.pursuit.backend), few)

    def _require(self, what: str) -> Training:
        if self.training is None:
            raise HcepError(f"This workspace has no training images, which {what} needs. Build one from images.")
        return self.training

    @cached_property
    def _sample(self) -> Training:
        training = self._require("a trained method")
        if len(rows := np.flatnonzero(training.targets >= 0)) > _MOST_TRAINING_ROWS:
            training = training.few(max(_MOST_TRAINING_ROWS // len(self.tree.leaves), 2))
            rows = np.arange(len(training.targets))
        return Training(unit_rows(training.embeddings[rows]), training.targets[rows], training.validation[rows])

    @cached_property
    def _trained(self) -> Pursuit:
        return Pursuit(self.tree, self.pursuit.fit, self.pursuit.backend, self._sample)

    def codes(self, x: np.ndarray, method: str, sparsity: int | None = None, beam: int | None = None) -> Codes:
        if SOLVERS[check_method(method)].needs_training:
            return self._trained.solver(method).solve(unit_rows(x), Limits(beam, sparsity))
        codes = self.pursuit.solve(x, method, beam, sparsity)
        return replace(codes, nodes=codes.nodes[:, :sparsity], coefficients=codes.coefficients[:, :sparsity])

    def _head_accuracy(
        self, codes: Codes, truth: np.ndarray, method: str, sparsity: int | None, epochs: int
    ) -> float | None:
        if self.training is None or not SOLVERS[method].is_sparse_code:
            return None
        if (self.training.targets >= 0).sum() * len(self.tree) * len(self.tree.leaves) > _LARGEST_HEAD:
            return None
        from hcep_core.pursuit.linear import fit_head

        known = self.codes(self._sample.embeddings, method, sparsity).dense(len(self.tree))
        head = fit_head(known, self._sample.targets, len(self.tree.leaves), epochs, self._device)
        return float((self.tree.leaves[head(codes.dense(len(self.tree))).argmax(1)] == truth).mean())

    def score(self, x: np.ndarray, truth: np.ndarray, method: str, head: bool = True) -> tuple[dict[str, Any], Codes]:
        """One method's figures on embeddings (n, d) with their true leaves. ``seconds`` leaves training out."""
        self.codes(x[:1], method)
        started = time.perf_counter()
        codes = self.codes(x, method)
        seconds = time.perf_counter() - started
        scores, heights = (
            metrics.score_codes(self.tree, codes, truth),
            metrics.mistake_heights(self.tree, codes.answers, truth),
        )
        result = {name: float(values.mean()) for name, values in scores.items()} | {
            "seconds": seconds,
            "head_accuracy": self._head_accuracy(codes, truth, method, None, _HEAD_EPOCHS) if head else None,
            "mistake_height": float(heights[heights > 0].mean()) if heights.any() else 0.0,
            "by_level": metrics.level_accuracies(self.tree, codes.answers, truth),
            "intervals": {name: metrics.bootstrap_interval(values) for name, values in scores.items()},
        }
        if codes.confidence is not None:
            result["calibration_error"] = metrics.calibration_error(codes.confidence, scores["accuracy"])
        return result, codes

    def _point(self, codes: Codes, truth: np.ndarray, **place: Any) -> dict[str, Any]:
        return place | {name: float(v.mean()) for name, v in metrics.score_codes(self.tree, codes, truth).items()}

    def sparsity_curve(self, x: np.ndarray, truth: np.ndarray, epochs: int = _HEAD_EPOCHS) -> list[dict[str, Any]]:
        """Figures 7 and 8. A path cut short names no class, so accuracy here is that of the paper's head."""
        points = []
        for method in (m for m in self.methods if SOLVERS[m].is_sparse_code):
            for sparsity in np.unique(np.linspace(1, self.tree.depth, 6).round().astype(int)).tolist():
                codes = self.codes(x, method, sparsity)
                point = self._point(codes, truth, method=method, sparsity=sparsity)
                points.append(point | {"accuracy": self._head_accuracy(codes, truth, method, sparsity, epochs)})
        return points

    def beam_curve(self, x: np.ndarray, truth: np.ndarray) -> list[dict[str, Any]]:
        """Figure 10."""
        method = "hierarchical-omp"
        return [self._point(self.codes(x, method, beam=b), truth, method=method, beam=b) for b in (1, 2, 4, 8, 16, 32)]

    def shots_curve(self, x: np.ndarray, truth: np.ndarray, shots: Sequence[int]) -> list[dict[str, Any]]:
        """Table 1."""
        contests = ((count, self.with_shots(count)) for count in shots)
        return [self._point(c.codes(x, m), truth, method=m, shots=count) for count, c in contests for m in SOLVERS]

    def curves(self, x: np.ndarray, truth: np.ndarray, progress: Progress = silent) -> dict[str, list[dict[str, Any]]]:
        """All three curves, on at most 5,000 evenly spaced test rows, with briefly trained heads."""
        every = -(-len(x) // _CURVE_ROWS)
        x, truth = x[::every], truth[::every]
        progress("Drawing curves", 0, 3)
        curves = {"beam": self.beam_curve(x, truth), "shots": []}
        progress("Drawing curves", 1, 3)
        curves["sparsity"] = self.sparsity_curve(x, truth, _QUICK_HEAD_EPOCHS)
        progress("Drawing curves", 2, 3)
        if self.training:
            largest = int(np.bincount(self.training.targets[self.training.targets >= 0]).max())
            curves["shots"] = self.shots_curve(x, truth, [n for n in (1, 5) if n < largest])
            curves["shots"] += [self._point(self.codes(x, m), truth, method=m, shots=largest) for m in SOLVERS]
        return curves
