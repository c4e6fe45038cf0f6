"""Which concepts a model relies on: candidates by correlation, and proof by experiment.

A trial takes a picture of the class that has the concept, and one of another class that lacks it. The concept is
removed from the first and added to the second. The trial's effect is the mean of the fall and the rise in the class's
probability, each measured from its control edit. No picture is in two trials of one concept.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np
from scipy.stats import t as student

from hcep_core.linalg.vectors import correlations
from hcep_core.runtime.progress import Progress

FEWEST_TRIALS = 6
_LEAST_EFFECT = 0.05
_LEAST_WHOLE_EFFECT = 0.15
"""For a property of whole pictures. Its control moves the other way, and any model heeds such an edit a little."""
_LEAST_LOGIT_EFFECT = 0.5
_LEAST_CORRELATION = 0.1
_SCREENING_TRIALS = 4
_LOOKS = (16, 32, 64)
"""The numbers of trials after which a concept may be proved."""
_FALSE_ALARMS = 0.05
_MOST_TRIALS = 800
"""After the screening, in one audit."""
_SAME_PATCHES = 0.6
_SAME_IMAGES = 0.6
_NESTED = 0.7
_NEARLY_ALL_IMAGES = 0.9
_MOST_OF_A_FAMILY = 3


@dataclass(eq=False)
class Candidate:
    """A concept that goes with the model's answering one class."""

    target: int
    concept: int
    present: np.ndarray
    """(n,) booleans."""
    region: np.ndarray | None
    """Booleans over the patches of some pictures of the class. None for a concept that has no place."""
    pairs: np.ndarray
    """(trials, 2): the picture that has it, and the one that lacks it."""
    outcomes: dict[int, np.ndarray] = field(default_factory=dict)
    """By trial, the class's probability in each of its four ``Edits``."""

    def changes(self, scale: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """(trials, 2): the fall at its removal and the rise at its addition, beyond the controls'."""
        removed, added, removed_control, added_control = scale(np.transpose(list(self.outcomes.values())))
        return np.column_stack([removed_control - removed, added - added_control])

    @property
    def effect(self) -> float:
        return float(self.changes().mean()) if len(self.outcomes) > 1 else 0.0

    @property
    def is_promising(self) -> bool:
        """A sure model hides a push in most trials, unless that is measured in logits."""
        return len(self.outcomes) > 1 and (
            self.effect > _LEAST_EFFECT or self.changes(_logits).mean() > _LEAST_LOGIT_EFFECT
        )

    def interval(self, n_tried: int) -> tuple[float, float]:
        """Student's, with Bonferroni's correction for every look at every concept that was tried."""
        effects = self.changes().mean(1)
        quantile = student.isf(_FALSE_ALARMS / 2 / n_tried / len(_LOOKS), len(effects) - 1)
        margin = quantile * effects.std(ddof=1) / np.sqrt(len(effects))
        return max(float(self.effect - margin), -1.0), min(float(self.effect + margin), 1.0)

    def is_same_thing(self, other: "Candidate", if_nested: bool) -> bool:
        """Whether the two lie in much the same pictures and patches or, ``if_nested``, one within the other."""
        if self.target != other.target or self.region is None or other.region is None:
            return False
        shared = (self.region & other.region).sum()
        is_nested = shared > _NESTED * min(self.region.sum(), other.region.sum())
        is_in_same_place = overlap(self.region, other.region) > _SAME_PATCHES or (if_nested and is_nested)
        return is_in_same_place and overlap(self.present, other.present) > _SAME_IMAGES


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + 1e-6) - np.log(1 - probabilities + 1e-6)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    """Intersection over union."""
    return float((first & second).sum() / max((first | second).sum(), 1))


def rank_concepts(present: np.ndarray, probability: np.ndarray, is_class: np.ndarray) -> np.ndarray:
    """The concepts (n, concepts) that go with the model's logit for a class, the closest first.

    The correlation among pictures with the same label is added, as it tells what the model follows from what merely
    goes with the class.
    """
    values = np.column_stack([_logits(probability), present]).astype(np.float32)
    within = values.copy()
    for side in (is_class, ~is_class):
        within[side] -= values[side].mean(0)
    overall, partial = (correlations(own[:, :1], own[:, 1:])[0] for own in (values, within))
    is_enough = (present[is_class].sum(0) >= FEWEST_TRIALS) & ((~present[~is_class]).sum(0) >= FEWEST_TRIALS)
    order = np.argsort(-(overall + partial), kind="stable")
    return order[(is_enough & (overall >= _LEAST_CORRELATION))[order]]


def widest_first(ranked: Sequence[int], parents: np.ndarray, present: np.ndarray) -> list[int]:
    """Before each concept, its highest ancestor that is in nearly the same pictures; after that only two of its own.

    All the pieces of a background go with the answer alike, but only the whole of it moves the model.
    """
    families: dict[int, list[int]] = {}
    order = []
    for concept in ranked:
        top = concept
        while parents[top] >= 0 and overlap(present[:, parents[top]], present[:, concept]) > _NEARLY_ALL_IMAGES:
            top = int(parents[top])
        family = families.setdefault(top, [])
        for own in (top, concept):
            if own in ranked and own not in order and len(family) < _MOST_OF_A_FAMILY:
                family.append(own)
                order.append(own)
    return order


def draw_pairs(has: np.ndarray, lacks: np.ndarray, rng: np.random.Generator, most: int = _LOOKS[-1]) -> np.ndarray:
    """(pairs, 2): rows from each of two masks (n,), at random and none twice."""
    count = min(has.sum(), lacks.sum(), most)
    return np.column_stack([rng.permutation(np.flatnonzero(own))[:count] for own in (has, lacks)])


class Experiments:
    """``run`` gives the outcomes of some trials of a candidate, by their numbers. Each class's best come first."""

    def __init__(
        self, by_class: Sequence[Sequence[Candidate]], run: Callable[[Candidate, range], dict[int, np.ndarray]]
    ) -> None:
        self.candidates = [own for turn in zip_longest(*by_class) for own in turn if own]
        self.n_unfinished = 0
        """Those that passed the screening after the trials had run out."""
        self._run = run

    def _extend(self, candidate: Candidate, count: int) -> None:
        first = max(candidate.outcomes, default=-1) + 1
        candidate.outcomes |= self._run(candidate, range(first, min(count, len(candidate.pairs))))

    def proved(self, progress: Progress) -> Iterator[Candidate]:
        """Each as soon as it is proved. One that is nested in an earlier one must do much more than that does."""
        found: list[Candidate] = []
        spent = 0
        for done, candidate in enumerate(self.candidates):
            progress("Testing the concepts", done, len(self.candidates))
            self._extend(candidate, _SCREENING_TRIALS)
            nested = [other.effect for other in found if candidate.is_same_thing(other, if_nested=True)]
            if not candidate.is_promising or any(candidate.effect < 1.5 * effect for effect in nested):
                continue
            if spent >= _MOST_TRIALS:
                self.n_unfinished += 1
                continue
            least = _LEAST_WHOLE_EFFECT if candidate.region is None else _LEAST_EFFECT
            for count in _LOOKS:
                self._extend(candidate, count)
                if candidate.effect < max([least, *nested]):
                    break
                if candidate.interval(len(self.candidates))[0] > 0:
                    found.append(candidate)
                    yield candidate
                    break
            spent += len(candidate.outcomes) - _SCREENING_TRIALS
