"""Prototypes from class names, by the text encoder."""

import numpy as np

from hcep_core.backbones.embedding import embed_texts
from hcep_core.backbones.registry import is_at_hand, load_backbone
from hcep_core.errors import HcepError
from hcep_core.hierarchy.tree import Hierarchy
from hcep_core.progress import Progress, silent
from hcep_core.pursuit.fit import Fit
from hcep_core.pursuit.fitting import fit_texts

_MOST_NAMED = 2000  # a few minutes on a CPU


def fit_class_names(tree: Hierarchy, backbone: str, device: str | None = None, progress: Progress = silent) -> Fit:
    """Prototypes from four prompts a class. The last uses the definition, which tells namesakes apart."""
    prompts = []
    for node in (tree.nodes[leaf] for leaf in tree.leaves):
        prompts += [f"a photo of a {node.name}.", f"this is a photo of the {node.name}.", node.name]
        prompts.append(f"{node.name}, {node.definition.partition(';')[0]}" if node.definition else node.name)
    vectors = embed_texts(backbone, prompts, device, progress).reshape(len(tree.leaves), 4, -1)
    model = load_backbone(backbone, device, progress)
    return fit_texts(tree, vectors, model.typical_cosine, model.logit_scale)


def embed_class_names(tree: Hierarchy, backbone: str, width: int, device: str, progress: Progress) -> np.ndarray | None:
    """(classes, width), to blend with prototypes from images. They are not worth a download."""
    if not 1 < len(tree.leaves) <= _MOST_NAMED or not is_at_hand(backbone):
        return None
    try:
        names = embed_texts(backbone, [f"a photo of a {tree.names[leaf]}." for leaf in tree.leaves], device, progress)
    except HcepError:  # the images alone still give a classifier
        return None
    return names if names.shape[1] == width else None
