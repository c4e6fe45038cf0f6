"""One dataset after another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hcep_core.datasets.dataset import Dataset, positions
from hcep_core.hierarchy.grafting import graft
from hcep_core.hierarchy.tree import Hierarchy


def label_texts(dataset: Dataset) -> list[str]:
    """Each image's label, or an empty text."""
    if not dataset.is_labelled:
        return [""] * len(dataset)
    return np.array([*dataset.tree.classes, ""], object)[dataset.labels].tolist()


def join(first: Dataset, second: Dataset, labels: Sequence[str], known: Hierarchy) -> Dataset:
    """All but the images themselves. The second's get these ``labels``, of which ``known`` may place the new ones."""
    texts = [*label_texts(first), *labels]
    classes = {*texts, *(first.tree.classes if first.is_labelled else ())} - {""}
    tree = graft(first.tree, classes, known) if classes else first.tree
    parts = (first, second)
    has_predictions = any(part.predictions is not None for part in parts)
    return replace(
        first,
        tree=tree,
        labels=positions(tree, texts) if classes else np.zeros(len(texts), np.int64),
        is_labelled=bool(classes),
        split=np.concatenate([first.split, second.split]).astype(np.int8),
        files=[*first.files, *second.files],
        predictions=[*_predictions(first), *_predictions(second)] if has_predictions else None,
        batches=np.concatenate([np.zeros(len(part)) if part.batches is None else part.batches for part in parts]),
        concepts=None if first.concepts is None else np.concatenate([first.concepts, _concepts(second, first)]),
        contents=np.concatenate([np.zeros(len(p), np.uint64) if p.contents is None else p.contents for p in parts]),
        from_names=first.from_names or not len(first),
        facts=joined_facts(first, second),
        read=None,
        embeddings=None,
        rows=None,
    )


def _predictions(dataset: Dataset) -> Sequence[str]:
    return [""] * len(dataset) if dataset.predictions is None else dataset.predictions


def joined_facts(first: Dataset, second: Dataset) -> dict[str, list[str]]:
    return {name: [*_fact(first, name), *_fact(second, name)] for name in {**first.facts, **second.facts}}


def _fact(dataset: Dataset, name: str) -> Sequence[str]:
    return dataset.facts.get(name, [""] * len(dataset))


def _concepts(dataset: Dataset, like: Dataset) -> np.ndarray:
    """Its columns under the other's names, and NaN for those that it lacks."""
    values = np.full((len(dataset), len(like.concept_names)), np.nan, np.float32)
    for column, name in enumerate(like.concept_names):
        if dataset.concepts is not None and name in dataset.concept_names:
            values[:, column] = dataset.concepts[:, dataset.concept_names.index(name)]
    return values
