"""Heatmaps of where in an image the evidence lies, and the patch vectors that they are made from."""

from collections.abc import Sequence
from functools import lru_cache
from threading import Lock

import numpy as np
from cachetools import LRUCache
from PIL import Image

from hcep_core.backbones.images import content_key, decode_image
from hcep_core.backbones.patches import Patches, Window
from hcep_core.backbones.registry import DEFAULT_BACKBONE, is_available_offline, load_backbone
from hcep_core.linalg.sampling import sample_of
from hcep_core.patches.codes import PatchCodes
from hcep_core.patches.heatmaps import Background, PatchField
from hcep_core.pursuit.solving import Pursuit
from hcep_core.runtime.errors import HcepError
from hcep_core.runtime.progress import Progress, silent
from hcep_core.store.bundled import (
    EXAMPLES,
    bundled_background,
    bundled_patches,
    example_embeddings,
    example_names,
    key_of,
)
from hcep_core.store.images import digests_of
from hcep_core.store.results import patches_to_show
from hcep_core.store.workspace import Workspace
from hcep_core.tasks.embed.images import embed_one, encoder_of

NO_PICTURE = "There is no map, as only the embedding is here and not the image."
NO_PATCHES = "There is no map, as this backbone gives no patch vectors."

_GREYS = (0, 128, 255)
_PATCHES_PER_PHOTO = 128
_PATCHES_PER_BLANK = 32
# In memory only, as uploaded photos are never written to the disk.
_recent: LRUCache[tuple[str | None, str], Patches] = LRUCache(128)
_lock = Lock()


class Heatmaps:
    """One image's maps. Each is (rows, columns) over the whole upright image, and is measured in the solver's space."""

    def __init__(self, workspace: Workspace, patches: Patches) -> None:
        self._pursuit = workspace.pursuit
        self._patches = patches
        whiten = self._pursuit.fit.whitening or np.asarray
        background = workspace.remember("background", lambda: _background(workspace).through(whiten))
        self._field = PatchField(whiten(patches.vectors), patches.weights, background)

    def _along(self, directions: np.ndarray) -> list[np.ndarray]:
        return [self._patches.window.spread(heat) for heat in self._field.heat(directions)]

    def of_nodes(self, nodes: Sequence[int]) -> list[np.ndarray]:
        """Where each node is seen."""
        return self._along(node_directions(self._pursuit, nodes))

    def between(self, node: int, rival: int) -> np.ndarray:
        """Positive where the image looks more like the node than the rival, and negative where less."""
        prototypes = self._pursuit.whitened_dictionary.prototypes
        difference = prototypes[node] - prototypes[rival]
        for_node, for_rival = self._along(np.stack([difference, -difference]))
        return for_node - for_rival

    def of_differences(self, differences: np.ndarray) -> list[np.ndarray]:
        """A map along each of some differences (n, d) between means of unit embeddings."""
        whitening = self._pursuit.fit.whitening
        return self._along(differences @ whitening.matrix if whitening else differences)


def node_directions(pursuit: Pursuit, nodes: Sequence[int]) -> np.ndarray:
    """(nodes, d): each prototype less the mean class, whitened. An atom would drop what the siblings share."""
    prototypes = pursuit.whitened_dictionary.prototypes
    return prototypes[list(nodes)] - prototypes[pursuit.tree.leaves].mean(0)


def known_patches(workspace: Workspace, embedding: np.ndarray) -> Patches | None:
    """The patch vectors of the image with this embedding, if they are bundled, recent or stored. No model loads."""
    if workspace.backbone == DEFAULT_BACKBONE and (patches := bundled_patches(embedding)):
        return patches
    with _lock:
        patches = _recent.get((workspace.backbone, key_of(embedding)))
    return patches or _stored_patches(workspace, embedding)


def compute_patches(
    workspace: Workspace,
    image: Image.Image,
    embedding: np.ndarray | None = None,
    progress: Progress = silent,
    precision: str | None = None,
) -> Patches | None:
    """Run the backbone, and remember the result under the image's stored ``embedding``. None if it gives no patches."""
    patches = encoder_of(workspace, precision, progress).embed_patches(image, workspace.preprocessing.crop)
    if patches:
        with _lock:
            _recent[workspace.backbone, key_of(patches.embedding if embedding is None else embedding)] = patches
    return patches


def embed_with_patches(
    workspace: Workspace, data: bytes, image: Image.Image, progress: Progress, precision: str | None = None
) -> tuple[np.ndarray, Patches | None]:
    """The embedding of a file's bytes, decoded as ``image``, and any patch vectors. One forward pass gives both."""
    example = example_embeddings().get(content_key(data))
    patches = None if example is None else known_patches(workspace, example)
    patches = patches or compute_patches(workspace, image, progress=progress, precision=precision)
    return patches.embedding if patches else embed_one(workspace, data, progress, precision), patches


def stored_codes(workspace: Workspace) -> PatchCodes | None:
    """The workspace's compressed patch vectors, unless their background needs a download or a confirmation."""

    def load() -> PatchCodes | None:
        try:
            backbone = workspace.require_backbone()
        except HcepError:
            return None
        return patches_to_show(workspace) if backbone == DEFAULT_BACKBONE or is_available_offline(backbone) else None

    return workspace.remember("patch codes", load)


def _stored_patches(workspace: Workspace, embedding: np.ndarray) -> Patches | None:
    codes = stored_codes(workspace)
    if codes is None:
        return None
    rows = np.flatnonzero(workspace.images.digests == digests_of(embedding[None])[0])
    return patches_of_row(workspace, codes, int(rows[0])) if len(rows) else None


def patches_of_row(workspace: Workspace, codes: PatchCodes, row: int) -> Patches | None:
    """A stored image's patch vectors, as far as its codes keep them. None if it has none."""
    number = codes.number_of(row)
    if number is None:
        return None
    vectors = codes.book.decode(codes.codes[number])
    window = Window(*codes.window_of(number))
    return Patches(workspace.images.embeddings[row], vectors, codes.weights_of(number), window, is_decoded=True)


def _background(workspace: Workspace) -> Background:
    if workspace.backbone == DEFAULT_BACKBONE:
        return bundled_background()
    return compute_background(workspace.require_backbone(), workspace.device)


@lru_cache(4)
def compute_background(backbone: str, device: str) -> Background:
    """The patch vectors that a backbone's heatmaps are measured against: of the example photos and of plain greys."""
    encoder = load_backbone(backbone, device)

    def sample(images: Sequence[Image.Image], count: int) -> np.ndarray:
        """(images, at most count, d)."""
        grids = [patches.vectors for patches in map(encoder.embed_patches, images) if patches]
        vectors = np.array(grids).reshape(len(images), -1, grids[0].shape[-1])
        return vectors[:, sample_of(np.arange(vectors.shape[1]), count)]

    photos = [decode_image((EXAMPLES / name).read_bytes()) for name in example_names()]
    blanks = [Image.new("RGB", (224, 224), (grey,) * 3) for grey in _GREYS]
    return Background(np.concatenate(list(sample(photos, _PATCHES_PER_PHOTO))), sample(blanks, _PATCHES_PER_BLANK))
