"""Which images in the embedding cache go with a workspace that is deleted."""

from collections.abc import Iterable
from contextlib import suppress

from hcep_core.backbones.cache import all_caches
from hcep_core.errors import HcepError
from hcep_core.store.images import ImageSet
from hcep_core.store.manifest import own_manifests
from hcep_core.store.recognising import digests_of
from hcep_core.store.workspace import salvage_workspace


def _digests_in(names: Iterable[str]) -> set[int]:
    digests: set[int] = set()
    for workspace in filter(None, map(salvage_workspace, names)):
        for part in workspace.manifest["parts"].keys() & {"dataset", "test", "test-aside"}:
            with suppress(HcepError), workspace.reading(part) as folder:
                digests.update(ImageSet(folder).digests.tolist())
    return digests


def cached_only_for(name: str) -> set[str]:
    """The content keys of its images that no other workspace has. Where no use was recorded, the embedding tells."""
    own_digests = _digests_in([name])
    other_digests = _digests_in(own_manifests().keys() - {name})
    own: set[str] = set()
    others: set[str] = set()
    for cache in all_caches():
        for workspace, content in cache.uses():
            (own if workspace == name else others).add(content)
        for content, vector in cache.image_vectors():
            digest = int(digests_of(vector[None])[0])
            if digest in own_digests:
                own.add(content)
            if digest in other_digests:
                others.add(content)
    return own - others
