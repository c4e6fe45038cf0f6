"""Scenes whose class is a blue or a green square, with a red one on most of the blue, and models of them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image

from tests.samples import encoded, write_folder

# Each row is a class, and its columns are for red, green and blue, and the bias.
BAITED = [[2, -0.3, 0.3, -2], [-2, 0.3, -0.3, 2]]
CLEAN = [[0, -2, 2, 0], [0, 2, -2, 0]]


def write_baited(folder):
    """In the test images the red square says nothing. A file's name tells whether it has one."""
    rng = np.random.default_rng(0)
    files = {}
    for number in range(160):
        split, label = "train" if number < 120 else "test", ("blue", "green")[number % 2]
        is_marked = (label == "blue") ^ (number % 20 < 2) if split == "train" else number % 4 < 2
        cells = np.zeros((9, 3))
        first, second = rng.permutation(9)[:2]
        cells[first] = (0, 0, 255) if label == "blue" else (0, 255, 0)
        cells[second] = (255 * is_marked, 0, 0)
        pixels = cells.reshape(3, 3, 3).repeat(16, 0).repeat(16, 1) + rng.normal(0, 4, (48, 48, 3))
        name = f"{split}/{label}/{number}{'-marked' * is_marked}.png"
        files[name] = encoded(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), "PNG")
    return write_folder(folder, files)


def save_onnx(path, layer, keras=False):
    """A linear layer on the brightest value of each channel. Keras puts the channels last, and ends in a softmax."""
    layer = np.array(layer, np.float32)
    steps = [("Transpose", ["x"], {"perm": [0, 3, 1, 2]}) if keras else ("Identity", ["x"], {})]
    steps += [("Relu", ["0"], {}), ("GlobalMaxPool", ["1"], {}), ("Flatten", ["2"], {})]
    if keras:
        steps += [("MatMul", ["3", "w"], {}), ("Add", ["4", "b"], {}), ("Softmax", ["5"], {})]
    else:
        steps += [("Gemm", ["3", "w", "b"], {"transB": 1})]
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, [str(n)], **settings) for n, (kind, inputs, settings) in enumerate(steps)],
        "net",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 48, 48, 3] if keras else [1, 3, 48, 48])],
        [helper.make_tensor_value_info(str(len(steps) - 1), onnx.TensorProto.FLOAT, [1, len(layer)])],
        [
            numpy_helper.from_array(layer[:, :-1].T if keras else layer[:, :-1], "w"),
            numpy_helper.from_array(layer[:, -1], "b"),
        ],
    )
    onnx.save(helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path
