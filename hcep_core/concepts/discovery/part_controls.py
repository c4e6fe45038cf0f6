"""Plainer ways to find parts, each with as many units as the HiSAE keeps, and measures of them that need no marks."""

from dataclasses import replace
from typing import cast

import numpy as np
import torch

from hcep_core.concepts.hisae import HiSAE
from hcep_core.concepts.matching import RECOVERED_F1, match_by_f1
from hcep_core.concepts.parts.fit import PatchSample, Units, fit_parts, kmeans
from hcep_core.concepts.parts.model import PartEncoder, Scorer
from hcep_core.concepts.reports import Controls, Recovered
from hcep_core.linalg.vectors import correlations, to_unit

_ACTIVE_LATENTS = 8
_IMAGES_FOR_STABILITY = 48
_FEWEST_IN_HALF = 2


def methods(sample: PatchSample, encoder: PartEncoder, seed: int) -> dict[str, Units]:
    """A trained ``encoder`` and its controls, by their keys in ``Controls``."""
    count = len(encoder.holds)
    patches = sample.draw(seed)
    started = replace(encoder, weights=0 * encoder.weights)
    random_atoms = to_unit(np.random.default_rng(seed).standard_normal(encoder.atoms.shape, np.float32))
    return {
        "ours": encoder,
        "started_hisae": started,
        "untrained_hisae": replace(started, atoms=random_atoms),
        "kmeans": _by_cosine(kmeans(patches, count, seed)),
        "random_patches": _by_cosine(patches[:count]),
        "flat_sae": flat_autoencoder(patches, count, seed),
    }


def _by_cosine(atoms: np.ndarray) -> Units:
    return lambda points: np.tensordot(points, atoms.T, 1)


def flat_autoencoder(patches: np.ndarray, count: int, seed: int) -> Units:
    """A top-k sparse autoencoder, trained to reconstruct the patches."""
    model = HiSAE(patches.shape[1], [count], [_ACTIVE_LATENTS], seed).fit(
        torch.tensor(patches), epochs=4, batch_size=512
    )

    @torch.no_grad()
    def activations(points: np.ndarray) -> np.ndarray:
        return model.activations(torch.tensor(points).flatten(0, -2)).numpy().reshape(*points.shape[:-1], -1)

    return activations


def compare_with_controls(
    sample: PatchSample, encoder: PartEncoder, classes: np.ndarray, bank: np.ndarray, seed: int
) -> Controls:
    """The sample's ``classes`` (n,) and its labels for the ``bank`` (bank, n) only score the units."""
    other_seed = seed + 2  # the next one chose the parts
    again = fit_parts(sample, other_seed, len(encoder.holds))
    rivals = methods(sample, again.encoder, other_seed) if again else {}
    some = sample.some[:_IMAGES_FOR_STABILITY]

    def measure(name: str, units: Units) -> Recovered:
        peaks = sample.peaks(units)
        scores = Scorer.fit(peaks)(peaks)
        return Recovered(
            recovered=len(match_by_f1((scores >= 0.5).T, bank, RECOVERED_F1)),
            kept=scores.shape[1],
            stability=float(correlations(units(some), rivals[name](some)).max(1).mean()) if rivals else 0.0,
            class_precision=_class_precision(scores, classes),
        )

    measured = {name: measure(name, units) for name, units in methods(sample, encoder, seed).items()}
    return cast(Controls, {"bank_size": len(bank), **measured})


def _class_precision(scores: np.ndarray, classes: np.ndarray) -> float | None:
    """Each class picks its unit on every other image, and is scored by that unit's average precision on the rest."""
    from sklearn.metrics import average_precision_score

    order = np.argsort(classes, kind="stable")
    picking, scored = order[::2], order[1::2]
    members = classes[:, None] == np.unique(classes)
    members = members[:, np.minimum(members[picking].sum(0), members[scored].sum(0)) >= _FEWEST_IN_HALF]
    if members.shape[1] < 2:
        return None
    best = correlations(members[picking], scores[picking]).argmax(1)
    return float(average_precision_score(members[scored], scores[scored][:, best]))
