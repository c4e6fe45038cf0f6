"""The answers of the user's own model, from a column, a table or an audit."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hcep_core.datasets.dataset import PROBABILITIES, positions
from hcep_core.datasets.readers.edit_table import Entry, bad_row, read_answers_table
from hcep_core.files.text import Decoder
from hcep_core.store.audit import read_answers
from hcep_core.store.labels import Action, Change
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.labels.history import record_step
from hcep_core.tasks.labels.lookup import ClassLookup, node_numbers
from hcep_core.tasks.labels.relabel import BLANKS, TableFile

if TYPE_CHECKING:
    from scipy.sparse import csr_array

OWN_MODEL = "model"
"""Its name among the runs and the methods."""


class TablePredictions(NamedTuple):
    """Each by row."""

    answers: dict[int, str]
    probabilities: dict[int, str]
    warnings: list[str]


def read_predictions(workspace: Workspace, table: TableFile, names_indices: bool = True) -> TablePredictions:
    """Those in a table of ``file`` (or ``row``) and ``prediction``, or a probability for each class."""
    images, decoder = workspace.source_images, Decoder(table.encoding)
    numbering = images.facts["class_numbers"] if names_indices else None
    files = workspace.require_images().files()
    classes = images.tree.classes if images.is_labelled else workspace.tree.classes
    entries, found = read_answers_table(table.data, table.name, files, decoder, classes, numbering)
    by_row: dict[int, Entry] = {}
    for entry in entries:
        first = by_row.setdefault(entry.row, entry)
        if first.value != entry.value:
            raise bad_row(table.name, entry.line, f"row {first.line} has another prediction for that image.")
    probabilities = {entry.row: own for entry, own in zip(entries, found.probabilities, strict=True)}
    answers = {row: entry.value for row, entry in by_row.items()}
    return TablePredictions(answers, probabilities, [*decoder.warnings, *found.warnings])


def apply_predictions(workspace: Workspace, table: TableFile) -> list[str]:
    """Store a table's over those of earlier tables, or in place of an audited model's. Returns warnings."""
    answers, probabilities, warnings = read_predictions(workspace, table)
    record_predictions(workspace, table.name, answers, bool(workspace.manifest.get("model")), probabilities)
    return warnings


def record_predictions(
    workspace: Workspace,
    source: str,
    by_row: Mapping[int, str],
    alone: bool,
    probabilities: Mapping[int, str] | None = None,
) -> None:
    """If they are to stand ``alone``, any other image loses its prediction."""
    known, known_probabilities = predictions_of(workspace), _probability_texts(workspace)
    wanted = (dict.fromkeys(range(len(known)), "") if alone else {}) | dict(by_row)
    changes = [Change(row, Action.PREDICT, text) for row, text in wanted.items() if text != known[row]]
    texts = {row: (probabilities or {}).get(row, "") for row in wanted}
    changes += [Change(row, Action.SCORE, text) for row, text in texts.items() if text != known_probabilities[row]]
    record_step(workspace, f"Took predictions from '{source}'", changes)


def _probability_texts(workspace: Workspace) -> np.ndarray:
    texts = workspace.source_images.fact(PROBABILITIES).copy()
    later = workspace.log.latest(Action.SCORE)
    texts[later.rows] = later.values
    return texts


def own_probabilities(workspace: Workspace, rows: np.ndarray) -> "csr_array | None":
    """(rows, classes): those that the user's own model gave its likeliest classes. None if it gave none."""
    from scipy.sparse import csr_array

    given = [json.loads(text or "{}") for text in _probability_texts(workspace)[rows]]
    names = list({name for own in given for name in own})
    lookup = ClassLookup(workspace)
    columns = dict(zip(names, positions(workspace.tree, [lookup.existing(name) or "" for name in names]), strict=True))
    cells = [(p, row, columns[name]) for row, own in enumerate(given) for name, p in own.items() if columns[name] >= 0]
    if not cells:
        return None
    values, *places = zip(*cells, strict=True)
    return csr_array((values, tuple(places)), (len(rows), len(workspace.tree.leaves)))


def predictions_of(workspace: Workspace) -> np.ndarray:
    """(n,): the predictions as they were given, or empty texts."""
    predictions = workspace.source_images.predictions.copy()
    later = workspace.log.latest(Action.PREDICT)
    predictions[later.rows] = later.values
    blanks = {text for text in set(predictions) if text.casefold() in BLANKS} - set(workspace.tree.names)
    predictions[[text in blanks for text in predictions]] = ""
    return predictions


class OwnAnswers(NamedTuple):
    """Each array is (n,)."""

    texts: np.ndarray
    """The class that each prediction means, or else the prediction itself. Empty where there is none."""
    nodes: np.ndarray
    """Its node, or -1."""
    confidence: np.ndarray
    """NaN unless the prediction is the audited model's."""

    def confidence_in(self, row: int) -> float | None:
        return None if np.isnan(self.confidence[row]) else round(float(self.confidence[row]), 4)


def own_answers(workspace: Workspace) -> OwnAnswers | None:
    """None if no image has a prediction."""

    def load() -> OwnAnswers | None:
        predictions = predictions_of(workspace) if workspace.manifest["n_images"] else np.zeros(0, object)
        if not predictions.any():
            return None
        confidence = np.full(len(predictions), np.nan, np.float32)
        if stored := read_answers(workspace):
            count = len(stored.outputs)
            is_same = (np.array([*stored.texts, None], object)[stored.outputs] == predictions[:count]).astype(bool)
            confidence[:count][is_same] = stored.confidence[is_same]
        lookup = ClassLookup(workspace)
        numbers = node_numbers(workspace.tree)
        meanings = {text: lookup.nearest_node(text) or text for text in set(predictions)}
        texts = np.array([meanings[text] for text in predictions], object)
        return OwnAnswers(texts, np.array([numbers.get(text, -1) for text in texts]), confidence)

    return workspace.remember("own answers", load)
