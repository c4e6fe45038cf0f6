"""The numbers in a table that form a vector for each row: an embedding, or a model's scores for the classes."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np

from hcep_core.datasets.dataset import PROBABILITIES
from hcep_core.datasets.predictions import SCORES_HEADING, as_numbers, likeliest_classes
from hcep_core.datasets.readers.tabular.formats import Table
from hcep_core.files.headings import EMBEDDINGS, mentions_embedding, named
from hcep_core.files.text import loose
from hcep_core.linalg.whitening import MAX_WIDTH
from hcep_core.runtime.errors import HcepError

_FEWEST_DIMENSIONS = 16
"""Unless they are called an embedding. Fewer are measurements."""
_FEWEST_UNNAMED = 128
_DIMENSION = re.compile(r"\w?|dim(ension)?|feat(ure)?s?|vec(tor)?|latent|pca?|col(umn)?|clip")
_VALUES_AT_ONCE = 1 << 24
_NUMBERED = re.compile(r"(.*?)[ _.(\[-]*\d+[)\]]?")
_LIST = re.compile(r"[\[({ ]*(?:[-+]?[\d.]+(?:e[-+]?\d+)?[ ,;|)]+)+[-+]?[\d.]+(?:e[-+]?\d+)?[\])} ]*")
_TYPE = re.compile(r"[A-Za-z][\w.]*\(")
"""As in ``tensor(`` or ``np.float32(``."""
_NUMBER = re.compile(r"[-+]?[\d.]+(?:e[-+]?\d+)?|nan|inf", re.IGNORECASE)


def with_vectors(table: Table) -> Table:
    """With its embeddings and its column of probabilities, in place of the columns that held them."""
    cells = table.cells
    vectors = dict(table.vectors)
    for name in cells if len(cells) else ():
        if (matrix := _listed(table, name)) is not None:
            vectors[name] = matrix
            cells = cells.drop(columns=name)
    runs = defaultdict(list)
    for name in cells:
        if (match := _NUMBERED.fullmatch(name)) and not SCORES_HEADING.fullmatch(loose(match[1])):
            runs[match[1]].append(name)
    for prefix, names in runs.items():
        is_named = mentions_embedding(prefix)
        fewest = 2 if is_named else _FEWEST_DIMENSIONS if _DIMENSION.fullmatch(loose(prefix)) else _FEWEST_UNNAMED
        matrix = as_numbers(cells[names]) if len(names) >= fewest else None
        if matrix is not None and (is_named or (np.nan_to_num(matrix) % 1).any()) and not _are_probabilities(matrix):
            vectors[f"{names[0]} to {names[-1]}"] = matrix
            cells = cells.drop(columns=names)

    scores = next((name for name in vectors if SCORES_HEADING.fullmatch(loose(name))), None)
    if scores:
        cells = cells.assign(**{PROBABILITIES: likeliest_classes(vectors.pop(scores))})
    wide = [name for name in vectors if vectors[name].shape[1] >= _FEWEST_DIMENSIONS or mentions_embedding(name)]
    chosen = next(iter(named(vectors, EMBEDDINGS) or sorted(wide, key=lambda name: "text" in name.lower())), None)
    unused = [*table.unused, *(name for name in vectors if name != chosen)]
    return replace(table, cells=cells, vectors={chosen: vectors[chosen]} if chosen else {}, unused=unused)


def _are_probabilities(matrix: np.ndarray) -> bool:
    return bool(matrix.min() >= 0 and np.allclose(matrix.sum(1), 1, atol=0.02))


def _listed(table: Table, name: str) -> np.ndarray | None:
    """A column of cells such as ``[0.1, 0.2]``, as a matrix. A blank is a row of NaN."""
    column = table.cells[name]
    first = next(filter(None, column), "")
    if "..." in first and named([name], EMBEDDINGS):
        raise HcepError(
            f"The column '{name}' of '{table.name}' was cut short with '...' when saved. Save it as Parquet."
        )
    is_named = bool(named([name], EMBEDDINGS))
    first = _TYPE.sub("", first)
    if not _LIST.fullmatch(first) or not ("." in first or is_named or mentions_embedding(name)):
        return None
    width = len(_NUMBER.findall(first))
    if width < _FEWEST_DIMENSIONS and not is_named and not SCORES_HEADING.fullmatch(loose(name)):
        return None
    with suppress(ValueError):
        return np.array([_NUMBER.findall(_TYPE.sub("", cell)) or ["nan"] * width for cell in column], np.float32)
    if is_named:
        raise HcepError(f"The lists in the column '{name}' of '{table.name}' differ in length. Give each {width}.")
    return None


def stacked_embeddings(parts: list[np.ndarray], source: str) -> np.ndarray:
    widths = sorted({part.shape[1] for part in parts})
    if len(widths) > 1 or widths[0] > MAX_WIDTH:
        said = " and ".join(f"{width:,}" for width in widths)
        raise HcepError(f"{source} has embeddings of {said} numbers. They must be of one width, up to {MAX_WIDTH:,}.")
    return np.concatenate(parts, dtype=np.float32)


def unusable_rows(embeddings: np.ndarray) -> dict[int, str]:
    """Those that are zero or not finite, and why."""
    reasons = {}
    size = _VALUES_AT_ONCE // embeddings.shape[1]
    for start in range(0, len(embeddings), size):
        part = embeddings[start : start + size]
        finite = np.isfinite(part).all(1)
        for row in np.flatnonzero(~finite | ~part.any(1)).tolist():
            fault = "is all zero" if finite[row] else "holds NaN or infinity"
            reasons[start + row] = f"its embedding {fault}"
    return reasons
