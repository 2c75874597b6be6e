"""Runs a network on one engine. Each run is meant to have a new process to itself."""

import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import networks
from network_layers import Layers, MlxLayers, Tensor, TorchLayers
from op_runs import median_seconds
from workloads import Step, normal


def bound(layers: Layers, name: str, size: float) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """The network with its weights drawn, and its input."""
    network, shape, is_image = networks.inputs(size)[name]

    def forward(x: Tensor) -> Tensor:
        layers.next = 0
        return network(layers, x)

    x = layers.tensor(normal(*shape), is_image)
    forward(x)
    return forward, x


def on_treadle(name: str, size: float) -> Step:
    layers = MlxLayers()
    forward, x = bound(layers, name, size)
    compiled = layers.mx.compile(forward)
    return lambda: np.asarray(compiled(x))


def on_torch(name: str, size: float) -> Step:
    layers = TorchLayers()
    layers.torch.set_grad_enabled(False)
    forward, x = bound(layers, name, size)
    return lambda: forward(x).numpy()


def export(name: str, size: float, folder: str) -> None:
    """Writes the network and its input for the engines that read ONNX."""
    layers = TorchLayers()
    forward, x = bound(layers, name, size)
    module = layers.torch.nn.Module()
    module.forward = forward
    warnings.simplefilter("ignore")
    file = Path(folder, "network.onnx")
    layers.torch.onnx.export(module, (x,), file, input_names=["x"], dynamo=False)
    np.save(Path(folder, "x"), x.contiguous().numpy())


def on_onnx_runtime(file: Path, x: np.ndarray, threads: int) -> Step:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, {"x": x})[0]


def on_openvino(file: Path, x: np.ndarray, threads: int) -> Step:
    no_module: Any = None
    sys.modules["openvino_telemetry"] = no_module  # Keeps it offline.
    import openvino

    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
    request = openvino.Core().compile_model(file, "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def measure(engine: str, name: str, size: float, folder: str, threads: int) -> float:
    """Seconds a pass. The result is left in `folder`, under the engine's name."""
    if engine in ("Treadle", "PyTorch"):
        step = (on_treadle if engine == "Treadle" else on_torch)(name, size)
    else:
        load = on_openvino if engine == "OpenVINO" else on_onnx_runtime
        step = load(Path(folder, "network.onnx"), np.load(Path(folder, "x.npy")), threads)
    np.save(Path(folder, engine), step())
    return median_seconds(step)
