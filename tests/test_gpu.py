import numpy as np
import pytest
import torch
import torchvision
from PIL import ExifTags, Image

from hcep_core import HcepError, check_machine
from hcep_core.backbones.batches import embed_batches
from hcep_core.backbones.images import ImageError, decode_image
from hcep_core.backbones.registry import load_backbone
from hcep_core.datasets.kitchens import draw_scene
from hcep_core.linalg.vectors import to_unit, unit_rows
from hcep_core.runtime.devices import CPU_AS_GPU, resolve_device
from hcep_core.tasks import stages
from tests.samples import encoded

DEVICE = resolve_device("auto")
BACKBONE = "dinov2-small"


def test_every_stage_agrees_with_the_cpu_and_needs_no_download(hcep, monkeypatch, brief_networks):
    monkeypatch.setattr(stages, "is_available_offline", lambda spec: False)
    found = hcep("doctor", "--full")["stages"]
    assert {"neighbours", "label scores", "discovery"} < {stage["name"] for stage in found}
    assert "random weights" in found[0]["name"]
    assert all(stage["agrees"] and stage["seconds"] > 0 and stage["cpu_seconds"] > 0 for stage in found)


def test_a_stage_that_differs_or_breaks_fails_the_command(hcep, monkeypatch):
    differs = stages.Stage(len, lambda first, second: first == second, 1)
    monkeypatch.setattr(stages, "stages", lambda device: {"odd": differs, "broken": differs._replace(work=int)})
    assert [stage["agrees"] for stage in check_machine(full=True)["stages"]] == [False, False]
    assert "'odd' failed" in hcep("doctor", "--full", status=2)


def photo(seed):
    return draw_scene(seed).resize((400, 300))


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(photo(3), "JPEG", exif=exif)


@pytest.mark.parametrize("is_decoder_sound", [True, False])
def test_a_batch_of_mixed_files_gives_the_embeddings_of_the_cpu(monkeypatch, is_decoder_sound):
    plain = encoded(photo(0), "JPEG")
    files = [plain, plain[:2000], encoded(photo(1).convert("L"), "JPEG"), encoded(photo(2).convert("CMYK"), "JPEG")]
    files += [turned(), b"bad", *(encoded(photo(seed), "PNG") for seed in range(4, 20))]
    decode, decoded = torchvision.io.decode_jpeg, []

    def decode_jpeg(data, *options):
        decoded.extend(data)
        return [image if is_decoder_sound else image.flip(0) for image in decode(data, *options)]

    monkeypatch.setattr(torchvision.io, "decode_jpeg", decode_jpeg)
    devices = ("cpu", CPU_AS_GPU if DEVICE == "cpu" else DEVICE)
    expected, found = (
        [image for batch in embed_batches(model, files.__getitem__, range(len(files))) for image in batch.values()]
        for model in map(stages.RandomViT, devices)
    )
    assert len(decoded) == 2
    assert [number for number, image in enumerate(found) if isinstance(image, ImageError)] == [1, 5]
    for ours, reference in zip(found, expected, strict=True):
        if not isinstance(reference, ImageError):
            assert to_unit(ours.vector) @ to_unit(reference.vector) > 0.999
            assert decode_image(ours.thumbnail).size == decode_image(reference.thumbnail).size


def test_a_model_that_does_not_fit_in_memory_is_called_that(tiny_backbone, monkeypatch):
    def create(*arguments, **options):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB")

    monkeypatch.setattr("open_clip.create_model_from_pretrained", create)
    with pytest.raises(HcepError, match=r"could not be loaded\. The GPU ran out of memory"):
        load_backbone(tiny_backbone, CPU_AS_GPU)


@pytest.mark.skipif(DEVICE != "cuda", reason="Only CUDA's allocator is capped here.")
def test_a_real_shortage_of_memory_halves_the_batch(monkeypatch):
    backbone = load_backbone(BACKBONE, DEVICE)
    images = [draw_scene(seed) for seed in range(128)]
    expected = unit_rows(backbone.embed_images(images))
    monkeypatch.setattr(backbone, "_largest_batch", len(images))
    torch.cuda.empty_cache()
    allowed = torch.cuda.memory_reserved() + (200 << 20)
    torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
    try:
        found = unit_rows(backbone.embed_images(images))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert backbone._largest_batch < len(images)
    assert np.allclose((found * expected).sum(1), 1, atol=1e-3)
