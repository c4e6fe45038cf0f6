"""Matching an estimator's labels to a tree's classes, also after scikit-learn has replaced them by 0, 1, 2..."""

import numpy as np

from hcep_core.errors import HcepError, name_some
from hcep_core.hierarchy.tree import Hierarchy


def classes_named_by(tree: Hierarchy, labels: np.ndarray) -> list[str]:
    """The class of the tree that each of some distinct labels stands for.

    Labels that are all classes stand for themselves. Other integers are places in the sorted classes, which is how
    ``cross_val_predict`` and the ensembles hand labels on.
    """
    names: list[str] = labels.astype(str).tolist()
    last = len(tree.classes) - 1
    could_be_places = labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() <= last
    if set(names) <= set(tree.classes) or not could_be_places:
        tree.leaves_of(names)  # refuses those that it lacks
        return names
    classes = _sorted_classes(tree)
    # Only the last place proves that the labels were numbered over all of the tree's classes, and not just some.
    if labels.max() < last:
        raise HcepError(
            f"The hierarchy has no class {name_some(name for name in names if name not in classes)}, and as places "
            f"among its {len(classes)} sorted classes these labels are ambiguous, since they stop at {labels.max()}. "
            "Give a hierarchy with only the data's classes, such as Hierarchy.from_paths(y), and keep an image of "
            f"the last, '{classes[-1]}', in every training fold."
        )
    return [classes[place] for place in labels]


def _sorted_classes(tree: Hierarchy) -> list[str]:
    """In the order of the labels that they came from, which may have been text or numbers."""
    as_text = sorted(tree.classes)
    try:
        as_numbers = sorted(as_text, key=float)
    except ValueError:
        return as_text
    # In a tree with no groups, one leaf is as good as another.
    if as_numbers != as_text and tree.depth > 1:
        raise HcepError(
            "The labels look like places among the hierarchy's sorted classes, which is ambiguous: those classes sort "
            "one way as numbers and another as text. Number the classes from 0, or give them names."
        )
    return as_numbers
