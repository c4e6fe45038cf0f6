"""A model's answers as it writes them: names, class indices, or a probability for each class."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcep_core.datasets.dataset import PROBABILITIES
from hcep_core.files.headings import CONFIDENCE, first_named
from hcep_core.files.text import clean, loose
from hcep_core.runtime.errors import name_some

if TYPE_CHECKING:
    from pandas import DataFrame

_WORDS = "p|probs?|probas?|probabilit(?:y|ies)|scores?|logits?|softmax|conf|confidences?|preds?|predictions?|outputs?"
SCORES_HEADING = re.compile(rf"(?:(?:class|pred|predicted|y) ?)?(?:{_WORDS})(?: class)?")
"""In its ``loose`` form."""
_AFFIX = re.compile(rf"^(?:(?:{SCORES_HEADING.pattern}|class)(?:[ .:(]+|(?=\d)))|\)$| (?:{_WORDS})$")
_INDEX = re.compile(r"(?:LABEL_|\w*[Tt]ensor\w*\()?(\d{1,9})(?:\.0)?\)?")
_KEPT = 5


class Predictions(NamedTuple):
    """Each list has a text for each row, which is empty where the model gave none."""

    answers: list[str]
    probabilities: list[str]
    """The likeliest classes and their probabilities, as a JSON object."""
    warnings: list[str]


def likeliest_classes(scores: np.ndarray, names: Sequence[str] | None = None) -> list[str]:
    """As in ``Predictions``, from probabilities, percentages or logits (n, classes). Without names, by index."""
    scores = np.asarray(scores, np.float64)
    is_given = np.isfinite(scores).all(1) & scores.any(1)
    given = scores[is_given]
    if given.size and (given.min() < 0 or (given.max() > 1.001 and not np.allclose(given.sum(1), 100, atol=2))):
        given = np.exp(given - given.max(1, keepdims=True))
    given /= given.sum(1, keepdims=True)
    texts = np.full(len(scores), "", object)
    texts[is_given] = [
        json.dumps(
            {names[n] if names else n: round(row[n], 5) for n in np.argsort(-row, kind="stable")[:_KEPT].tolist()}
        )
        for row in given
    ]
    return texts.tolist()


def score_columns(headings: Iterable[str], classes: Collection[str]) -> dict[str, str]:
    """The class or index that each heading such as ``cat``, ``prob_cat`` or ``p3`` names, if two or more do."""
    known = {loose(name): label for label in classes for name in (label.rpartition("/")[2], label)}
    bare = {heading: _AFFIX.sub("", loose(heading)) for heading in headings}
    found = {heading: known[name] for heading in bare for name in (bare[heading], loose(heading)) if name in known}
    numbered = {heading: str(int(name)) for heading, name in bare.items() if name.isdecimal()}
    found = numbered if len(found) < len(classes) <= len(numbered) else found
    return found if len(set(found.values())) == len(found) > 1 else {}


def as_numbers(cells: "DataFrame") -> np.ndarray | None:
    """(n, k), with NaN for a blank. None if a cell is no number."""
    with suppress(ValueError):
        texts = cells.to_numpy().ravel()
        return np.array([float(text.replace(",", ".").rstrip("%") or "nan") for text in texts]).reshape(cells.shape)
    return None


def read_predictions(
    cells: "DataFrame", column: str | None, classes: Collection[str], numbering: Mapping[str, str] | None
) -> Predictions | None:
    """None if there is neither a ``column`` of answers nor one for each class.

    Indices are named by the source's ``numbering``, or else alphabetically. With None for it they stay as they are.
    """
    answers = [clean(cell) for cell in cells[column]] if column else [""] * len(cells)
    texts = _probabilities(cells, answers, classes)
    if not column and not any(texts):
        return None
    scores = [json.loads(text or "{}") for text in texts]
    answers = [answer or next(iter(own), "") for answer, own in zip(answers, scores, strict=True)]
    names, warnings = _names_of_indices({*answers}.union(*scores) - {""}, classes, numbering)
    texts = [json.dumps({names.get(key, key): p for key, p in own.items()}) if own else "" for own in scores]
    return Predictions([names.get(answer, answer) for answer in answers], texts, warnings)


def _probabilities(cells: "DataFrame", answers: Sequence[str], classes: Collection[str]) -> list[str]:
    """From a column of lists, a column for each class, or the confidence in each answer."""
    if PROBABILITIES in cells:
        return cells[PROBABILITIES].tolist()
    if ranked := _top_k(cells):
        return ranked
    columns = score_columns(cells, classes)
    if columns and (scores := as_numbers(cells[list(columns)])) is not None and _are_scores(scores, columns):
        return likeliest_classes(scores, list(columns.values()))
    heading = first_named(cells, CONFIDENCE)
    confidence = as_numbers(cells[[heading]]) if heading else None
    if confidence is None or not np.nanmax(confidence, initial=0) <= 1:
        return [""] * len(cells)
    pairs = zip(answers, confidence[:, 0].tolist(), strict=True)
    return [json.dumps({answer: own}) if answer and own > 0 else "" for answer, own in pairs]


def _top_k(cells: "DataFrame") -> list[str] | None:
    """From pairs of columns such as ``index_0`` and ``prob_0``, as timm writes them."""
    ranks = range(_KEPT + 1)
    classes = [first_named(cells, [f"{word}{k}" for word in ("label", "class", "index", "pred", "top")]) for k in ranks]
    scores = [first_named(cells, [f"{word}{k}" for word in CONFIDENCE]) for k in ranks]
    pairs = {name: score for name, score in zip(classes, scores, strict=True) if name and score}
    values = as_numbers(cells[list(pairs.values())]) if pairs else None
    if values is None or not 0 <= np.nanmin(values) <= np.nanmax(values) <= 1:
        return None
    rows = zip(cells[list(pairs)].to_numpy().tolist(), values.tolist(), strict=True)
    return [json.dumps({name: p for name, p in zip(*row, strict=True) if name and p > 0}) for row in rows]


def _are_scores(values: np.ndarray, columns: Mapping[str, str]) -> bool:
    """And not counts or ratings, which are positive and add up to anything."""
    sums = values.sum(1)[np.isfinite(values).all(1)]
    if np.allclose(sums, 1, atol=0.02) or np.allclose(sums, 100, atol=2):
        return True
    is_said = any(re.search("prob|logit", heading, re.IGNORECASE) for heading in columns)
    by_name = not all(map(str.isdecimal, columns.values()))
    return is_said or (by_name and (np.nanmin(values) < 0 or np.nanmax(values) <= 1))


def _names_of_indices(
    written: Collection[str], classes: Collection[str], numbering: Mapping[str, str] | None
) -> tuple[dict[str, str], list[str]]:
    """And a warning if the order is a guess."""
    indices = {text: match[1] for text in written if text not in classes and (match := _INDEX.fullmatch(text))}
    if numbering is None or not indices:
        return {}, []
    numbers = set(map(int, indices.values()))
    start = int(0 not in numbers and max(numbers) == len(classes))
    if start and numbering.keys() - {"-1"} == set(map(str, range(len(classes)))):
        names = {text: numbering[str(int(index) - 1)] for text, index in indices.items()}
        return names, [f"The predictions are class indices up to {len(classes)}, and so are taken to count from 1."]
    if numbering or any(label.rpartition("/")[2].isdecimal() for label in classes):
        return {text: numbering.get(index, index) for text, index in indices.items()}, []
    if max(numbers) - start >= len(classes):
        return {}, [f"The predictions are indices up to {max(numbers)}, which name none of the {len(classes)} classes."]
    ordered = sorted(classes)
    warning = (
        f"The predictions are class indices, and are taken in alphabetical order from {start}: "
        f"{name_some(ordered, 3)}. If your model's order is another, write the classes' names."
    )
    return {text: ordered[int(index) - start] for text, index in indices.items()}, [warning]
