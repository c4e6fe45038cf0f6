"""Classifiers in ONNX. Class names and preprocessing come from any transformers files beside the model."""

import copy
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import numpy_helper

from hcep_core.classifiers.base import Classifier, ModelOptions
from hcep_core.classifiers.modules import preprocessor_in
from hcep_core.runtime.errors import HcepError

_COMPANIONS = ("config.json", "preprocessor_config.json")
_AFTER_LOGITS = ("Softmax", "LogSoftmax", "Sigmoid", "Identity", "Cast")


class OnnxClassifier(Classifier):
    """It runs on the CPU, an image at a time, as many files fix the size of the batch."""

    def __init__(self, file: Path, options: ModelOptions, _device: str) -> None:
        self._file = file
        self._model = onnx.load(file)
        self._layer = _LastLayer(self._model.graph)
        opened = copy.deepcopy(self._model)
        self._wanted = [opened.graph.output[0].name]
        if self._layer.features:
            opened.graph.output.append(onnx.ValueInfoProto(name=self._layer.features))
            self._wanted.append(self._layer.features)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        settings.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(opened.SerializeToString(), settings, ["CPUExecutionProvider"])

        self._input, *others = self._session.get_inputs()
        if others or len(self._input.shape) != 4 or "float" not in self._input.type:
            raise HcepError(f"'{file.name}' does not take one batch of pictures as floats. Export it so that it does.")
        shape = self._input.shape[1:]
        self._is_channels_last = shape[2] in (1, 3)
        shape = shape[2:] + shape[:2] if self._is_channels_last else shape
        size = tuple(own if isinstance(own, int) else usual for own, usual in zip(shape, (3, 224, 224), strict=True))
        preprocessor = preprocessor_in(file.parent, {"input_size": size}, options)
        config = file.with_name("config.json")
        labels = json.loads(config.read_bytes()).get("id2label", {}) if config.is_file() else {}
        super().__init__(preprocessor, [labels[key] for key in sorted(labels, key=int)])

    def _forward(self, pixels: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
        batch = (pixels.movedim(1, -1) if self._is_channels_last else pixels).numpy()
        batch = batch.astype(np.float16) if "float16" in self._input.type else batch
        count = self._input.shape[0] if isinstance(self._input.shape[0], int) else 1
        results = (self._session.run(self._wanted, {self._input.name: image[None].repeat(count, 0)}) for image in batch)
        outputs, *features = (
            np.array(own, np.float32).reshape(len(batch), count, -1)[:, 0] for own in zip(*results, strict=True)
        )
        return outputs, features[0] if features else outputs[:, :0]

    def _read_layer(self) -> np.ndarray | None:
        return self._layer.read()

    def _write(self, folder: Path, layer: np.ndarray) -> None:
        model = copy.deepcopy(self._model)
        _LastLayer(model.graph).write(layer)
        onnx.save(model, folder / self._file.name)
        for name in _COMPANIONS:
            if self._file.with_name(name).is_file():
                shutil.copyfile(self._file.with_name(name), folder / name)


class _LastLayer:
    """The Gemm, or MatMul and Add, that gives a graph's first output. If there is none, ``features`` is empty."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self._graph = graph
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        makers = {name: node for node in graph.node for name in node.output}
        nothing = onnx.NodeProto()
        node = makers.get(graph.output[0].name, nothing)
        while node.op_type in _AFTER_LOGITS:
            node = makers.get(node.input[0], nothing)
        self._adder = node
        self._bias_at = 2
        if node.op_type == "Add":
            self._bias_at = int(node.input[1] in self._constants)
            node = makers.get(node.input[1 - self._bias_at], nothing)
        self._product = node
        self._is_transposed = any(own.name == "transB" and own.i for own in node.attribute)
        is_linear = node.op_type in ("Gemm", "MatMul") and len(self._adder.input) > self._bias_at
        is_constant = is_linear and {node.input[1], self._adder.input[self._bias_at]} <= self._constants.keys()
        self.features = node.input[0] if is_constant else ""

    def read(self) -> np.ndarray | None:
        if not self.features:
            return None
        weights = numpy_helper.to_array(self._constants[self._product.input[1]])
        bias = numpy_helper.to_array(self._constants[self._adder.input[self._bias_at]])
        return np.column_stack([weights if self._is_transposed else weights.T, bias.ravel()]).astype(np.float32)

    def write(self, layer: np.ndarray) -> None:
        """An exporter lets equal constants share a name, so one that is used elsewhere stays beside the new one."""
        weights = layer[:, :-1] if self._is_transposed else layer[:, :-1].T
        for node, position, values in ((self._product, 1, weights), (self._adder, self._bias_at, layer[:, -1])):
            old = self._constants[node.input[position]]
            values = values.astype(numpy_helper.to_array(old).dtype).reshape(old.dims)
            if sum(list(other.input).count(old.name) for other in self._graph.node) == 1:
                old.CopyFrom(numpy_helper.from_array(values, old.name))
            else:
                node.input[position] = f"{old.name}.repaired"
                self._graph.initializer.append(numpy_helper.from_array(values, node.input[position]))
