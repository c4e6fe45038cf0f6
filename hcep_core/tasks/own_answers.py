"""A classifier's own answers, as a dataset's predictions."""

from collections.abc import Sequence
from dataclasses import replace

from hcep_core.datasets.dataset import Dataset
from hcep_core.errors import name_some
from hcep_core.hierarchy.matching import match_classes


def with_answers(dataset: Dataset, answers: Sequence[str], classes: Sequence[str]) -> Dataset:
    """``answers`` are among the model's ``classes``, each of which may list synonyms between commas."""
    if not classes or dataset.predictions is not None:
        return dataset
    if not dataset.is_labelled:
        return replace(dataset, predictions=[answer.partition(",")[0] for answer in answers])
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
        return dataset.warn(
            f"The model's own answers are not kept, as its classes are others: {name_some(classes, 3)}."
        )
    return replace(dataset, predictions=[meanings.get(answer, answer.partition(",")[0]) for answer in answers])
