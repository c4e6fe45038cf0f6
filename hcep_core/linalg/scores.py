"""Scores with and without the leaked test images: those that have a close relative among the training images."""

from typing import Any

import numpy as np

WITHOUT_LEAKS = "_without_leaks"


def mean_without(values: np.ndarray, leaked: np.ndarray) -> float | None:
    """None if all are leaked."""
    return None if leaked.all() else float(values[~leaked].mean())


def mean_scores(leaked: np.ndarray | None, **scores: np.ndarray | None) -> Any:
    """Each one's mean over the images (n,). If some are ``leaked``, ``NAME_without_leaks`` stands beside it."""
    means = {name: None if values is None else float(values.mean()) for name, values in scores.items()}
    if leaked is not None and leaked.any():
        for name, values in scores.items():
            means[name + WITHOUT_LEAKS] = None if values is None else mean_without(values, leaked)
    return means


def leak_note(n_leaked: int, n_test: int) -> str:
    return (
        f"{n_leaked:,} of the {n_test:,} test images {'is' if n_leaked == 1 else 'are'} leaked: training has a copy, "
        "or another image of the same burst, clip or group."
    )


def score_without_note(right: np.ndarray, leaked: np.ndarray, measure: str = "accuracy") -> str:
    """Empty if none is leaked."""
    if not leaked.any():
        return ""
    without = mean_without(right, leaked)
    rest = "None is left to score." if without is None else f"Without leaks the {measure} is {without:.1%}."
    return f"{leak_note(int(leaked.sum()), len(leaked))} {rest}"
