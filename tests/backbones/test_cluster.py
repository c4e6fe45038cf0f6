import json
import subprocess
import sys

import numpy as np
import psutil
import pytest

from hcep_core.backbones.batches import EncoderSettings, survey_images
from hcep_core.backbones.cache import fill_cache, read_cached
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone
from tests.samples import image_bytes, photos, write_folder


@pytest.fixture(scope="module")
def address():
    """Of a Ray instance of the tests' own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # keeps Ray on loopback, on Linux too
        patch.setenv("RAY_worker_niceness", "0")  # or tests running beside these would starve the workers
        ray = pytest.importorskip("ray")
        options = {"include_dashboard": False, "object_store_memory": 100 << 20, "_node_ip_address": "127.0.0.1"}
        yield ray.init("local", num_cpus=1, **options).address_info["gcs_address"]
        ray.shutdown()


def test_the_command_embeds_on_ray_into_the_usual_cache(address, tiny_backbone, hcep, tmp_path):
    build = ("build", str(write_folder(tmp_path / "data", photos())), "--name", "w", "--backbone", tiny_backbone)
    command = [sys.executable, "-c", "from hcep_core.cli.main import main; main()", *build, "--ray", address, "--json"]
    assert json.loads(subprocess.check_output(command))["n_embedded"] == 20
    assert hcep(*build)["n_embedded"] == 0
    assert hcep("evaluate", "w", "--method", "exact")["methods"]["exact"]["accuracy"] == 1


def test_ray_gives_the_same_embeddings_though_a_worker_is_killed(address, tiny_backbone, home):
    images = [b"bad", *(image_bytes(seed=n) for n in range(800))]
    killed = []

    def kill_a_worker(stage, done, total):
        if stage == "Embedding images" and not killed:
            killed.extend(p for p in psutil.Process().children(recursive=True) if "_Embedder" in " ".join(p.cmdline()))
            killed[0].kill()

    survey = survey_images(images.__getitem__, len(images))
    settings = EncoderSettings(tiny_backbone)
    found = fill_cache(settings, survey, device="cpu", ray_address=address, progress=kill_a_worker)
    assert killed
    assert list(found.failures) == [0]
    vectors = [image.vector for image in read_cached(found.keys.values())]
    expected = load_backbone(tiny_backbone, "cpu").embed_images([decode_image(data) for data in images[1:]])
    assert np.allclose(vectors, expected, atol=1e-4)
