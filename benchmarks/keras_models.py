"""Checks Keras's image classifiers against TensorFlow, and times ResNet50 beside its ONNX twin.

    python benchmarks/keras_models.py [NAME...] [--threads N] [--rounds N] [--export-only]

The weights are seeded, not trained. Models and their expected logits are kept in $GRAFT_MODELS,
so only the first run needs TensorFlow, and only the first timing needs onnx.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import models
import numpy as np
import programs

# With the range of pixel values that each expects.
MODELS = {"MobileNetV2": (-1, 1), "ResNet50": (-128, 128), "EfficientNetB0": (0, 255)}
TIMED = "ResNet50"
SIDE = 224
CALIBRATION_IMAGES, CHECKED_IMAGES = 4, 2
# Two images must move the logits by this share of the largest, or the check would be hollow.
LEAST_DEPENDENCE = 0.01


def pictures(random: np.random.Generator, count: int, low: float, high: float) -> np.ndarray:
    """Noise at several scales, so that pooling does not make all images alike."""
    layers = [
        np.kron(random.random((count, cells, cells, 3)), np.ones((1, *[SIDE // cells] * 2, 1)))
        for cells in (2, 7, 28, SIDE)
    ]
    images: np.ndarray = low + (high - low) * np.mean(layers, axis=0)
    return images.astype(np.float32)


def seeded_model(name: str, random: np.random.Generator) -> Any:
    """Its batch norms hold the statistics of real activations, as a trained model's do."""
    import keras

    keras.utils.set_random_seed(0)
    model = getattr(keras.applications, name)(weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.gamma.assign(random.uniform(0.5, 1.0, layer.gamma.shape))
            layer.beta.assign(random.normal(0.3, 0.3, layer.beta.shape))
            layer.momentum = 0.0
        elif getattr(layer, "bias", None) is not None:
            layer.bias.assign(random.normal(0, 0.05, layer.bias.shape))
    model(pictures(random, CALIBRATION_IMAGES, *MODELS[name]), training=True)
    return model


def save_layers(model: Any, folder: Path) -> None:
    """What the twin is built from."""
    layers = []
    weights: dict[str, Any] = {}
    for layer in model.layers[1:]:
        sources = layer.input if isinstance(layer.input, list) else [layer.input]
        layers.append(
            {
                "kind": type(layer).__name__,
                "inputs": [source._keras_history.operation.name for source in sources],
                **layer.get_config(),
            }
        )
        weights |= {f"{layer.name}.{i}": array for i, array in enumerate(layer.get_weights())}
    (folder / "layers.json").write_text(json.dumps(layers))
    np.savez(folder / "weights.npz", **weights)


def exported(name: str) -> Path:
    folder = models.cache_folder() / f"keras-{name.lower()}"
    if not (folder / "expected.npz").exists():
        import tensorflow as tf

        random = np.random.default_rng(0)
        model = seeded_model(name, random)
        signature = [tf.TensorSpec((1, SIDE, SIDE, 3))]
        model.export(str(folder / "model"), input_signature=signature, verbose=False)
        if name == TIMED:
            save_layers(model, folder)
        images = pictures(random, CHECKED_IMAGES, *MODELS[name])
        np.savez(folder / "expected.npz", images=images, logits=model(images).numpy())
    return folder


def onnx_twin(folder: Path) -> Path:
    """The same ResNet as PyTorch would write it: channels first, with padding in attributes."""
    twin = folder / "twin.onnx"
    if twin.exists():
        return twin
    import onnx
    from onnx import helper, numpy_helper

    layers = json.loads((folder / "layers.json").read_text())
    with np.load(folder / "weights.npz") as archive:
        weights = dict(archive)
    paddings = {layer["name"]: layer for layer in layers if layer["kind"] == "ZeroPadding2D"}
    nodes = []
    for layer in layers:
        name, inputs, pad = layer["name"], layer["inputs"], 0
        if inputs[0] in paddings:
            inputs, pad = paddings[inputs[0]]["inputs"], paddings[inputs[0]]["padding"][0][0]
        inputs = inputs + [key for i in range(4) if (key := f"{name}.{i}") in weights]
        attributes: dict[str, Any] = {}
        match layer["kind"]:
            case "ZeroPadding2D":
                continue
            case "Conv2D":
                weights[inputs[1]] = weights[inputs[1]].transpose(3, 2, 0, 1)
                pad += layer["kernel_size"][0] // 2 if layer["padding"] == "same" else 0
                op, attributes = "Conv", {"strides": layer["strides"], "pads": [pad] * 4}
            case "MaxPooling2D":
                op, attributes = "MaxPool", {"strides": layer["strides"], "pads": [pad] * 4}
                attributes["kernel_shape"] = layer["pool_size"]
            case "BatchNormalization":
                op, attributes = "BatchNormalization", {"epsilon": layer["epsilon"]}
            case "GlobalAveragePooling2D":
                op, attributes = "ReduceMean", {"axes": [2, 3], "keepdims": 0}
            case kind:
                op = {"Activation": "Relu", "Add": "Add", "Dense": "Gemm"}[kind]
        nodes.append(helper.make_node(op, inputs, [name], name, **attributes))

    f32 = onnx.TensorProto.FLOAT
    graph = helper.make_graph(
        nodes,
        "main",
        [helper.make_tensor_value_info(nodes[0].input[0], f32, [1, 3, SIDE, SIDE])],
        [helper.make_tensor_value_info(nodes[-1].output[0], f32, None)],
        [numpy_helper.from_array(array, key) for key, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), twin)
    return twin


def checked_program(label: str, folder: Path, model: Path, program: Path) -> Path:
    """Compiles a SavedModel or the twin, and compares its logits with TensorFlow's."""
    is_twin = model.suffix == ".onnx"
    flags = [] if is_twin else ["--function", "serve"]
    seconds = programs.run(programs.GRAFT, "compile", model, "-o", program, *flags).seconds
    with np.load(folder / "expected.npz") as archive:
        images, logits = archive["images"], archive["logits"]
    dependence = np.abs(logits[0] - logits[1]).max() / np.abs(logits).max()
    if not dependence > LEAST_DEPENDENCE:
        raise RuntimeError(f"the logits of {label} hardly depend on the image")
    if is_twin:
        images = images.transpose(0, 3, 1, 2)
    got = [programs.call(program, [image[None]])[0][0] for image in images]
    print(
        f"{label}: error {programs.checked_error(got, logits):.1e} of the largest logit;"
        f" another image moves them by {dependence:.2f}; compiled in {seconds:.1f} s"
    )
    return program


def time_beside(saved: Path, twin: Path, threads: int, rounds: int) -> None:
    def median_ms(program: Path) -> float:
        done = programs.run(program, "--bench", "--runs", 5, "--threads", threads)
        return float(json.loads(done.output)["median_ms"])

    pairs = [(median_ms(saved), median_ms(twin)) for _ in range(rounds)]
    saved_ms, twin_ms = map(statistics.median, zip(*pairs))
    ratio = statistics.median(ours / theirs for ours, theirs in pairs)
    print(f"{TIMED}, {threads} threads: {saved_ms:.1f} ms, twin {twin_ms:.1f} ms, {ratio:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7, help="of timing; 0 only checks")
    parser.add_argument("--export-only", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MODELS):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    for name in options.names or MODELS:
        folder = exported(name)
        if options.export_only:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            saved = checked_program(name, folder, folder / "model", Path(scratch, "saved"))
            if name == TIMED and options.rounds > 0:
                twin = checked_program("its twin", folder, onnx_twin(folder), Path(scratch, "twin"))
                time_beside(saved, twin, options.threads, options.rounds)


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(str(error))
