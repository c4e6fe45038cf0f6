"""What a discovery reports. Reading one loads no model."""

from typing import Any, NotRequired, TypedDict, cast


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
    unused_concepts: NotRequired[list[str]]
    """The ids of those that are kept from the task head, as correcting them did harm."""


class Recovered(TypedDict):
    recovered: int
    """Bank concepts matched one to one at an F1 above 0.6."""
    kept: int
    stability: NotRequired[float]
    """Of parts: each one's correlation with the closest that another seed finds, on average."""
    class_precision: NotRequired[float | None]
    """Of parts: the average precision with which the best one for each class finds its images. None without classes."""


class Controls(TypedDict):
    """On the training and validation images, for the bank under the concepts that were split.

    Parts have three more controls, and are compared on a sample of those images, whether or not there is a bank.
    """

    bank_size: int
    ours: Recovered
    kmeans: Recovered
    untrained_hisae: Recovered
    started_hisae: NotRequired[Recovered]
    random_patches: NotRequired[Recovered]
    flat_sae: NotRequired[Recovered]


_METHODS = {
    "ours": "this run",
    "started_hisae": "HiSAE as started",
    "untrained_hisae": "HiSAE, random weights",
    "kmeans": "k-means",
    "random_patches": "random patches as atoms",
    "flat_sae": "flat sparse autoencoder",
}


def rows_of_controls(controls: Controls) -> list[dict[str, Any]]:
    """A table with a row for each method, and no column that has nothing to say."""
    measured = cast(dict[str, dict[str, Any]], controls)
    columns = [key for key, value in measured["ours"].items() if value is not None]
    if not controls["bank_size"]:
        columns.remove("recovered")
    return [
        {"method": name} | {column.replace("_", " "): measured[key][column] for column in columns}
        for key, name in _METHODS.items()
        if key in measured
    ]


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
    answers: NotRequired[dict[str, int]]
    """How many of each taught concept's answers the model has learnt from, by id."""
    measure: NotRequired[str]
    """``agreement`` if some of the test labels were the machine's, and otherwise ``accuracy``."""
