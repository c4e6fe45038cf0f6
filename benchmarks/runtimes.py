"""SigLIP's image encoder in ONNX Runtime and OpenVINO, against the product's own precisions: one image, on one core."""

import os
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from benchmarks.embedding import spread_over
from benchmarks.measure import best_time, empty_home, report
from hcep_core.backbones.base import Backbone
from hcep_core.backbones.images import decode_image
from hcep_core.backbones.registry import load_backbone
from hcep_core.linalg.vectors import unit_rows
from hcep_core.runtime.precision import FLOAT32, timed_once, worthwhile

Encode = Callable[[torch.Tensor], np.ndarray]
_IMAGES = 40


class _Tower(torch.nn.Module):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.tower = backbone._model.vision_model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pixels).pooler_output


def in_torch(backbone: Backbone) -> Encode:
    return lambda pixels: backbone.encode([pixels[0]]).vectors


def in_onnx_runtime(file: Path) -> Encode:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"pixels": pixels.numpy()})[0]


def in_openvino(file: Path) -> Encode:
    """It chooses bfloat16 by itself, where the processor has it."""
    import openvino

    model = openvino.Core().compile_model(file, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda pixels: model(pixels.numpy())[0]


def rivals(backbone: Backbone, example: torch.Tensor, folder: Path) -> dict[str, Encode]:
    os.environ.update(CI="true", ORT_DISABLE_TELEMETRY="1")  # so that neither reports its use to its makers
    from onnxruntime.quantization import quantize_dynamic

    plain = folder / "float32.onnx"
    rounded = folder / "int8.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(_Tower(backbone).eval(), (example,), plain, input_names=["pixels"], dynamo=False)
    quantize_dynamic(plain, rounded, op_types_to_quantize=["MatMul"], per_channel=True)
    return {
        "ONNX Runtime, float32": in_onnx_runtime(plain),
        "ONNX Runtime, its dynamic int8": in_onnx_runtime(rounded),
        "OpenVINO, its own choice": in_openvino(plain),
    }


def compare(encoders: dict[str, Encode], images: list[torch.Tensor]) -> None:
    """They take turns on each image, so that a busy spell slows them all."""
    vectors = {name: unit_rows(np.vstack([encode(image) for image in images])) for name, encode in encoders.items()}
    turns = [[best_time(partial(encode, image), 1) for encode in encoders.values()] for image in images]
    seconds = dict(zip(encoders, np.median(turns, axis=0), strict=True))
    for name in encoders:
        cosines = (vectors[name] * vectors[FLOAT32]).sum(1)
        speed = seconds[FLOAT32] / seconds[name]
        report(name, f"{speed:.2f}×; cosine {cosines.mean():.4f}, worst {cosines.min():.4f}")


def main() -> None:
    torch.set_num_threads(1)
    with empty_home() as home:
        backbone = load_backbone(device="cpu")
        files = spread_over("imagenet-sample", _IMAGES)
        images = [backbone.preprocess(decode_image(file.read_bytes()))[None] for file in files]
        ours = {precision: in_torch(backbone.at(precision)) for precision in worthwhile(timed_once()["speeds"])}
        compare(ours | rivals(backbone, images[0], home), images)


if __name__ == "__main__":
    main()
