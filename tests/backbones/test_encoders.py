import numpy as np
import pytest
import torch

from hcep_core import HcepError
from hcep_core.backbones.batches import EncoderSettings, embed_batches, survey_images
from hcep_core.backbones.cache import fill_cache
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.devices import resolve_device
from hcep_core.store.bundled import EXAMPLES
from hcep_core.store.words import PHRASE_EMBEDDINGS, PHRASES, parse_phrases
from tests.samples import image_bytes


def cosines_with_stored(backbone, path):
    with np.load(path) as stored:
        ours = backbone.embed_images([decode_image((path.parent / file).read_bytes()) for file in stored["files"]])
        return (unit_rows(ours) * unit_rows(stored["embeddings"])).sum(1)


def test_siglip_matches_the_reference_embeddings(siglip, real_data):
    assert cosines_with_stored(siglip, real_data / "parity.npz").min() > 0.999


def test_the_bundled_embeddings_are_siglips(siglip):
    assert cosines_with_stored(siglip, EXAMPLES / "embeddings.npz").min() > 0.999
    phrases = parse_phrases(PHRASES.read_text(encoding="utf-8"))
    vectors = np.load(PHRASE_EMBEDDINGS)
    assert len(phrases) == len(vectors) >= 1500
    assert (siglip.embed_texts(phrases[::500]) * vectors[::500]).sum(1).min() > 0.999


def test_missing_weights_are_an_error_and_never_random(tiny_backbone, tmp_path):
    config = tiny_backbone.rpartition(":")[2] + "/open_clip_config.json"
    (tmp_path / "open_clip_config.json").symlink_to(config)
    with pytest.raises(HcepError, match="could not be loaded"):
        load_backbone(f"open_clip:local-dir:{tmp_path}")


def test_only_new_images_are_embedded(tiny_backbone, home):
    def read(number):
        return b"bad" if number == 2 else image_bytes(seed=number)

    first = fill_cache(EncoderSettings(tiny_backbone), survey_images(read, 12))
    second = fill_cache(EncoderSettings(tiny_backbone), survey_images(read, 22))
    assert (first.n_embedded, second.n_embedded) == (11, 10)
    assert list(second.failures) == [2]


def test_batches_as_on_a_gpu_keep_their_order_around_a_bad_file(tiny_backbone, monkeypatch):
    backbone = load_backbone(tiny_backbone, "cpu")
    files = [image_bytes(seed=0), b"bad", image_bytes(seed=2)]
    expected = backbone.embed_images([decode_image(data) for data in files[::2]])
    monkeypatch.setattr(backbone, "device", "cpu:0")  # any name but "cpu" takes a GPU's path
    (batch,) = embed_batches(backbone, files.__getitem__, range(3))
    assert list(batch) == [0, 1, 2]
    assert "not a JPEG" in str(batch[1])
    assert np.allclose([batch[0].vector, batch[2].vector], expected, atol=1e-5)


def test_the_batch_is_halved_on_running_out_of_memory(tiny_backbone, monkeypatch):
    backbone = load_backbone(tiny_backbone, "cpu")
    images = [decode_image(image_bytes(seed=n)) for n in range(9)]
    expected = backbone.embed_images(images)
    forward = backbone.image_features

    def small(pixels):
        if len(pixels) > 2:
            raise torch.OutOfMemoryError("out of memory")
        return forward(pixels)

    monkeypatch.setattr(backbone, "image_features", small)
    monkeypatch.setattr(backbone, "_largest_batch", 100)
    assert np.allclose(backbone.embed_images(images), expected, atol=1e-4)


def test_device_override(monkeypatch):
    monkeypatch.setenv("HCEP_DEVICE", "cuda:99")
    assert resolve_device("cpu") == "cpu"
    with pytest.raises(HcepError, match="no device 'cuda:99'"):
        resolve_device()
