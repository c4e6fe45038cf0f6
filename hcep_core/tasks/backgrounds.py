"""The background that a backbone's maps are measured against: the example photos, and three plain pictures."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from PIL import Image

from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import DEFAULT_BACKBONE, is_at_hand, load_backbone
from hcep_core.errors import HcepError
from hcep_core.heat import Background
from hcep_core.store.examples import EXAMPLES, example_names
from hcep_core.store.patches import bundled_background
from hcep_core.store.workspace import Workspace

_GREYS = (0, 128, 255)
_FROM_A_PHOTO = 128
_FROM_A_BLANK = 32


def _sampled(backbone: str, device: str, images: Sequence[Image.Image], count: int) -> np.ndarray:
    """(images, at most count, d)."""
    grids = [patches.vectors for image in images if (patches := load_backbone(backbone, device).embed_patches(image))]
    vectors = np.array(grids).reshape(len(images), -1, grids[0].shape[-1])
    return vectors[:, np.random.default_rng(0).permutation(vectors.shape[1])[:count]]


@lru_cache(4)
def compute_background(backbone: str, device: str) -> Background:
    photos = [decode_image((EXAMPLES / name).read_bytes()) for name in example_names()]
    blanks = [Image.new("RGB", (224, 224), (grey,) * 3) for grey in _GREYS]
    ordinary = np.concatenate(list(_sampled(backbone, device, photos, _FROM_A_PHOTO)))
    return Background(ordinary, _sampled(backbone, device, blanks, _FROM_A_BLANK))


def background_for(workspace: Workspace) -> Background:
    if workspace.backbone == DEFAULT_BACKBONE:
        return bundled_background()
    return compute_background(workspace.require_backbone(), workspace.device)


def has_background(workspace: Workspace) -> bool:
    """Whether it can be had without a download or the user's confirmation."""
    try:
        backbone = workspace.require_backbone()
    except HcepError:
        return False
    return backbone == DEFAULT_BACKBONE or is_at_hand(backbone)
