"""Checks that a model with more than 2 GiB of weights compiles in bounded memory, and runs.

    python benchmarks/large_weights.py [embed|external]...

It needs about 7 GB in the temporary folder.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import programs
from onnx import helper

WIDTH, LAYERS = 8192, 9
LAYER_BYTES = WIDTH * WIDTH * 4
ALLOWED_MB = 2 * LAYERS * LAYER_BYTES / 1e6 + 500


def write_model(folder: Path, x: np.ndarray) -> np.ndarray:
    """Writes a stack of matmuls one layer at a time, and returns its output for `x`."""
    random = np.random.default_rng(0)
    nodes, weights = [], []
    with (folder / "model.data").open("wb") as data:
        for layer in range(LAYERS):
            matrix = random.random((WIDTH, WIDTH), np.float32)
            matrix -= 0.5
            x = x @ matrix
            tensor = onnx.TensorProto(
                name=f"w{layer}",
                data_type=onnx.TensorProto.FLOAT,
                dims=matrix.shape,
                data_location=onnx.TensorProto.EXTERNAL,
            )
            tensor.external_data.add(key="location", value="model.data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            matrix.tofile(data)
            weights.append(tensor)
            nodes.append(helper.make_node("MatMul", [f"x{layer}", tensor.name], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", onnx.TensorProto.FLOAT, x.shape)
        for layer in (0, LAYERS)
    )
    model = helper.make_model(helper.make_graph(nodes, "layers", [first], [last], weights))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return x


def main() -> int:
    x = np.random.default_rng(1).standard_normal((2, WIDTH), np.float32)
    too_large = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        expected = write_model(folder, x)
        for place in sys.argv[1:] or ["external", "embed"]:
            with tempfile.TemporaryDirectory() as output:
                program = Path(output) / "program"
                flags = "-o", program, "--weights", place
                done = programs.run(programs.GRAFT, "compile", folder / "model.onnx", *flags)
                error = programs.checked_error(programs.call(program, [x]), [expected])
            print(
                f"{place}: {LAYERS * LAYER_BYTES / 1e6:.0f} MB of weights, error {error:.1e}, "
                f"compiler's peak {done.peak_mb:.0f} MB of {ALLOWED_MB:.0f} MB allowed"
            )
            too_large |= done.peak_mb > ALLOWED_MB
    return int(too_large)


if __name__ == "__main__":
    sys.exit(main())
