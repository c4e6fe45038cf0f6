import numpy as np
import pytest
import torch

from benchmarks.devices import stages
from hcep_core.backbones.registry import load_backbone
from hcep_core.datasets.kitchens import draw_scene
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.devices import resolve_device

DEVICE = resolve_device("auto")
BACKBONE = "dinov2-small"
pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="There is no GPU.")


@pytest.mark.parametrize("name", stages(BACKBONE))
def test_the_gpu_agrees_with_the_cpu(name):
    stage = stages(BACKBONE)[name]
    assert stage.agreement(stage.work("cpu"), stage.work(DEVICE)) >= stage.needed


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
