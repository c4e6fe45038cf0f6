"""What a discovery reports. Reading one loads no model."""

from typing import Any, NotRequired, TypedDict


class NetworkScores(TypedDict):
    """None stands wherever there is no truth to score against."""

    task_accuracy: float
    provided_auc: float | None
    discovered_auc: float | None
    intervened_accuracy: dict[str, float | None]
    """By scope."""
    concept_aucs: dict[str, float]
    """By id."""
    without_leaks: NotRequired[dict[str, Any] | None]
    """The same scores, where some test images are leaked. None if all are."""


class Scores(NetworkScores):
    cem_accuracy: float
    n_discovered: int
    n_matched: int
    bank_size: int


class Recovered(TypedDict):
    recovered: int
    """Bank concepts matched one to one at an F1 above 0.6."""
    kept: int


class Controls(TypedDict):
    """On the training and validation images, for the bank under the concepts that were split."""

    bank_size: int
    ours: Recovered
    kmeans: Recovered
    untrained_hisae: Recovered


class Origin(TypedDict):
    """How the concepts were found."""

    recipe: str
    seed: int
    used_bank: bool
    absent: bool
    provided: list[str]
    labels_used: list[str]
    """Every label that could shape the concepts."""
    notes: list[str]


class Report(Origin, Scores):
    granularity: int
    controls: Controls | None
    measure: NotRequired[str]
    """``agreement`` if some of the test labels were the machine's, and otherwise ``accuracy``."""
