import numpy as np
import psutil
import pytest

from hcep_core.backbones.cache import EmbeddingCache
from hcep_core.backbones.embedding import fill_cache
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone
from tests.samples import image_bytes


def test_ray_gives_the_same_embeddings_though_a_worker_is_killed(tiny_backbone, home, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback, on Linux too
    ray = pytest.importorskip("ray")
    images, killed = [b"bad", *(image_bytes(seed=n) for n in range(1500))], []

    def kill_a_worker(stage, done, total):
        if stage == "Embedding images" and not killed:
            killed.extend(p for p in psutil.Process().children(recursive=True) if "_Embedder" in " ".join(p.cmdline()))
            killed[0].kill()

    ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=100 << 20, _node_ip_address="127.0.0.1")
    try:
        found = fill_cache(
            tiny_backbone, images.__getitem__, len(images), device="cpu", ray_address="auto", progress=kill_a_worker
        )
    finally:
        ray.shutdown()
    assert killed
    assert list(found.failures) == [0]
    with EmbeddingCache(tiny_backbone) as cache:
        vectors = [cache.get(key)[0] for key in found.keys.values()]
    assert np.allclose(
        vectors, load_backbone(tiny_backbone, "cpu").embed_images([*map(decode_image, images[1:])]), atol=1e-4
    )
