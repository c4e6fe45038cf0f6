"""What a review lists. Labels are spelled as `hcep labels` spells them."""

from typing import Literal, TypedDict


class Suspect(TypedDict):
    row: int
    file: str
    label: str
    suggested: str
    score: float
    """The chance that the label is wrong."""


class Outlier(TypedDict):
    row: int
    file: str
    score: float
    """Its distance from its nearest images, as a multiple of the usual one."""


class Unsure(TypedDict):
    row: int
    file: str
    label: str | None
    """The machine's, if it has given one."""
    suggested: str
    confidence: float


class Leakage(TypedDict):
    """Of the default method on the test images."""

    n_test: int
    n_leaked: int
    """Those with a copy, or another image of their burst, clip or group, outside the test set."""
    accuracy: float
    accuracy_without: float | None
    measure: str


class WeakGroupRecord(TypedDict):
    name: str
    label: str
    rows: list[int]
    wrong: list[int]
    """The rows among them whose answer is wrong."""
    accuracy: float
    interval: tuple[float, float]
    is_whole_class: bool
    n_others: int
    """The rest of its class, or for a whole class, the other classes' images."""
    others_accuracy: float


Answers = Literal["prediction", "held-out"]


class ReviewReport(TypedDict):
    suspects: list[Suspect]
    duplicates: list[list[int]]
    outliers: list[Outlier]
    weak_groups: list[WeakGroupRecord]
    answers: Answers
    """Whose answers the weak groups are about."""
    accuracy: float | None
    """Of those answers, on the ``n_answered`` images that have a label too."""
    n_answered: int
    leakage: Leakage | None
    unsure: list[Unsure]
    notes: list[str]
