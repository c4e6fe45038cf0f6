"""A column of splits, as words, numbers or a flag."""

from collections import Counter
from collections.abc import Callable, Sequence

from hcep_core.datasets.dataset import SPLITS, TEST, TRAIN, UNSPLIT, VAL
from hcep_core.datasets.readers.tabular.concept_columns import truth
from hcep_core.datasets.split_names import split_of, splits_mentioned
from hcep_core.errors import HcepError
from hcep_core.tables import loose

_BLANK = ("", "nan", "#n/a", "<na>", "null", "none")


def is_flag(heading: str) -> bool:
    """Such as ``is_valid``."""
    key = loose(heading)
    return key.startswith("is") and split_of(key.removeprefix("is")) is not None


def holds_split_words(cells: Sequence[str]) -> bool:
    words = set(cells) - {""}
    return len(words) < 9 and None not in (splits := set(map(split_of, words))) and len(splits) > 1


def read_splits(heading: str, cells: Sequence[str], where: Callable[[int], str]) -> tuple[list[int], list[str]]:
    """With a warning that says how they were taken, if they could be taken otherwise."""
    counts = Counter(cell for cell in cells if cell.casefold() not in _BLANK)
    meanings = splits_mentioned(counts)
    warnings = []
    if counts and not meanings:
        meanings = _coded(heading, counts)
        is_usual = {cell.removesuffix(".0") for cell in counts} == {"0", "1", "2"}
        if not (is_usual and meanings[counts.most_common(1)[0][0]] == TRAIN):
            said = ", ".join(f"'{cell}' is {SPLITS[split]}" for cell, split in sorted(meanings.items()))
            warnings.append(f"The column '{heading}' is taken as the split: {said}. If not, choose the --split-column.")
    for row, cell in enumerate(cells):
        if cell in counts and cell not in meanings:
            raise HcepError(
                f"{where(row)} has the split '{cell}'. Use train, val or test, or choose the --split-column."
            )
    return [meanings.get(cell, UNSPLIT) for cell in cells], warnings


def _coded(heading: str, counts: Counter[str]) -> dict[str, int]:
    truths = {cell: truth(cell) for cell in counts}
    if set(truths.values()) <= {0, 1}:
        marked = splits_mentioned([heading]).get(heading, split_of(loose(heading).removeprefix("is")))
        if marked is None:  # both orders are in use, and training is the larger part
            return {cell: TRAIN if truths[cell] == truths[counts.most_common(1)[0][0]] else TEST for cell in counts}
        other = TEST if marked == TRAIN else TRAIN
        return {cell: marked if meaning else other for cell, meaning in truths.items()}
    numbers = {cell: cell.removesuffix(".0") for cell in counts}
    order = "123" if set(numbers.values()) == {"1", "2", "3"} else "012"
    codes = dict(zip(order, (TRAIN, VAL, TEST), strict=True))
    return {cell: codes[number] for cell, number in numbers.items() if number in codes}
