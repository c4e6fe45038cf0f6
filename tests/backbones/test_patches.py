"""Patch vectors from each family of backbones, on small untrained models, and the part of an image that they cover."""

import json

import numpy as np
import open_clip
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file
from torchvision import transforms

from hcep_core.backbones.patches import Patches, Window, window_of
from hcep_core.backbones.registry import load_backbone

TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VISION = TOWER | {"image_size": 64, "patch_size": 16}
TRANSFORMERS = {
    "siglip": lambda: transformers.SiglipConfig(vision_config=VISION, text_config=TOWER),
    "clip": lambda: transformers.CLIPConfig(vision_config=VISION, text_config=TOWER, projection_dim=12),
    "dinov2": lambda: transformers.Dinov2Config(**VISION),
    "registers": lambda: transformers.Dinov2WithRegistersConfig(**VISION),
    "vit": lambda: transformers.ViTConfig(**VISION),
    "resnet": lambda: transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
    "convnext": lambda: transformers.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]),
}
OPEN_CLIP = {
    "vit": {"layers": 1, "width": 32, "head_width": 16, "patch_size": 16},
    "resnet": {"layers": [1, 1, 1, 1], "width": 8, "head_width": 32, "patch_size": None},
    "timm-attention": {"timm_model_name": "test_vit3", "timm_pool": "map", "timm_proj": "linear", "image_size": 160},
    "timm-convnext": {"timm_model_name": "test_convnext", "timm_pool": "", "timm_proj": "linear", "image_size": 128},
}


def from_transformers(name, folder, monkeypatch):
    transformers.AutoModel.from_config(TRANSFORMERS[name]()).save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": {"height": 64, "width": 64}}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    monkeypatch.setattr(transformers.AutoTokenizer, "from_pretrained", lambda *arguments, **options: None)
    return load_backbone(f"hf:{folder}", "cpu")


def from_open_clip(name, folder, monkeypatch):
    text = {"context_length": 8, "vocab_size": 64, "width": 8, "heads": 1, "layers": 1}
    shape = {"embed_dim": 12, "vision_cfg": {"image_size": 64} | OPEN_CLIP[name], "text_cfg": text}
    save_file(open_clip.CLIP(**shape).state_dict(), folder / "open_clip_model.safetensors")
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": shape}))
    return load_backbone(f"open_clip:local-dir:{folder}", "cpu")


@pytest.mark.parametrize(
    ("make", "name"), [*((from_transformers, n) for n in TRANSFORMERS), *((from_open_clip, n) for n in OPEN_CLIP)]
)
def test_a_change_in_one_corner_shows_in_that_corners_patches(make, name, tmp_path, monkeypatch):
    torch.manual_seed(0)
    backbone = make(name, tmp_path, monkeypatch)
    plain = Image.new("RGB", (128, 128), (40, 90, 200))
    marked = plain.copy()
    marked.paste((250, 30, 0), (96, 0, 128, 32))
    before, after = backbone.embed_patches(plain), backbone.embed_patches(marked)
    assert np.allclose(after.embedding, backbone.embed_images([marked])[0], atol=1e-5)
    assert after.vectors.shape == (*after.weights.shape, len(after.embedding))
    change = np.linalg.norm(after.vectors - before.vectors, axis=-1)
    row, column = np.unravel_index(change.argmax(), change.shape)
    assert row < len(change) / 2 <= column


def test_a_patch_alone_through_siglips_head_follows_the_formula(tmp_path, monkeypatch):
    backbone = from_transformers("siglip", tmp_path, monkeypatch)
    tower = backbone._model.vision_model
    head = tower.head
    pixels = torch.randn(1, 3, 64, 64)
    z = tower(pixel_values=pixels).last_hidden_state[0]
    v = head.attention.out_proj(z @ head.attention.in_proj_weight[32:].T + head.attention.in_proj_bias[32:])
    assert torch.allclose(
        backbone.patch_features(pixels).grids.reshape(16, -1), v + head.mlp(head.layernorm(v)), atol=1e-5
    )


@pytest.mark.parametrize(
    ("steps", "size", "window"),
    [
        ([transforms.Resize((64, 64))], (900, 300), (0, 0, 1, 1)),
        ([transforms.Resize(64), transforms.CenterCrop(64)], (600, 300), (0.25, 0, 0.75, 1)),
        ([transforms.Resize(80), transforms.CenterCrop(64)], (300, 600), (0.1, 0.3, 0.9, 0.7)),
        ([transforms.Resize((32, 64)), transforms.CenterCrop(64)], (600, 300), (0, -0.5, 1, 1.5)),
    ],
)
def test_the_window_of_stretching_cropping_and_padding(steps, size, window):
    preprocess = transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(0.4, 0.2)])
    assert window_of(preprocess, size) == pytest.approx(window, abs=0.015)


def test_a_cropped_map_lies_in_the_middle_of_the_whole_image():
    patches = Patches(np.zeros(1), np.zeros((2, 2, 1)), np.ones((2, 2)), Window(0.25, 0, 0.75, 1))
    assert patches.window.spread(np.array([[1, 2], [3, 4]])).tolist() == [[0, 1, 2, 0], [0, 3, 4, 0]]
