"""A classifier's own answers, as a dataset's predictions."""

from collections.abc import Sequence

from hcep_core.datasets.dataset import Dataset
from hcep_core.errors import name_some
from hcep_core.hierarchy.matching import match_classes


def answer_meanings(dataset: Dataset, classes: Sequence[str]) -> tuple[Dataset, list[str]]:
    """What to store for each of a model's ``classes``, which may list synonyms between commas; nothing if they are
    not the dataset's. The dataset comes back with any warning.
    """
    if not dataset.is_labelled:
        return dataset, [name.partition(",")[0] for name in classes]
    labels = dict(zip(dataset.tree.leaves.tolist(), dataset.tree.classes, strict=True))
    spellings = {name: [name, *map(str.strip, reversed(name.split(",")))] for name in classes}
    leaves = match_classes({word for words in spellings.values() for word in words}, dataset.tree)
    meanings = {
        name: label
        for name, words in spellings.items()
        if (label := next((labels[leaves[word][0]] for word in words if len(leaves[word]) == 1), None))
    }
    if not meanings and list(classes) == [f"LABEL_{number}" for number in range(len(labels))]:
        meanings = dict(zip(classes, sorted(labels.values()), strict=True))
        dataset = dataset.warn("The model does not name its classes, so they are taken in alphabetical order.")
    if 2 * len(set(meanings.values())) < len(labels):
        warning = f"The model's own answers are not kept, as its classes are others: {name_some(classes, 3)}."
        return dataset.warn(warning), []
    return dataset, [meanings.get(name, name.partition(",")[0]) for name in classes]
