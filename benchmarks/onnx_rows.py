"""The benchmark's ONNX models, each beside ONNX Runtime."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import models
import numpy as np
from row import PeerCall, Row


def onnx_runtime(model: Path, threads: int) -> Callable[[Sequence[np.ndarray]], list[Any]]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads spin within a call, as by default, but not while Graft is timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: list(session.run(None, dict(zip(names, inputs, strict=True))))


def beside_onnx_runtime(model: Path, inputs: list[np.ndarray], flags: list[str]) -> Row:
    def make_peer(threads: int) -> PeerCall:
        return partial(onnx_runtime(model, threads), inputs)

    return Row(model, inputs, "onnxruntime", make_peer, flags)


def classifier(name: str, _cache: Path) -> Row:
    image = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    return beside_onnx_runtime(models.fetch(f"{name}.onnx"), [image], [])


def minilm_inputs(batch: int, length: int) -> list[np.ndarray]:
    tokens = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return [tokens, np.ones_like(tokens), np.zeros_like(tokens)]


def minilm(flags: list[str], _cache: Path) -> Row:
    return beside_onnx_runtime(models.fetch("minilm.onnx"), minilm_inputs(1, 128), flags)


ROWS: dict[str, Callable[[Path], Row]] = {
    "resnet18": partial(classifier, "resnet18"),
    "resnet50": partial(classifier, "resnet50"),
    "mobilenetv2": partial(classifier, "mobilenetv2"),
    "minilm": partial(minilm, ["--dim", "batch_size=1", "--dim", "sequence_length=128"]),
    "minilm-dynamic": partial(minilm, []),
}
