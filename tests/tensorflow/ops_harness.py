"""Compares many TensorFlow results at once with Graft's, on inputs that arrive at run time."""

import inspect

import numpy as np
import tensorflow as tf
from harness import GRAFT, compile_model, run

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    values = RANDOM.standard_normal(shape)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * RANDOM.standard_normal(shape)
    return np.asarray(values, dtype)


def export(folder, functions, owned=()):
    """`functions` maps each name to a function and its signature."""
    module = tf.Module()
    module.owned = list(owned)
    for name, (function, signature) in functions.items():
        setattr(module, name, tf.function(function, input_signature=signature, autograph=False))
    tf.saved_model.save(module, str(folder / "model"), signatures={})
    return folder / "model"


def differences(got, expected, tolerance):
    """One line for each leaf that differs."""
    lines = []
    for (path, actual), want in zip(got.items(), expected, strict=True):
        if actual.dtype.kind == "V":
            actual = actual.view(want.dtype)
        if (actual.dtype, actual.shape) != (want.dtype, want.shape):
            lines.append(f"{path}: {actual.dtype}{actual.shape}, not {want.dtype}{want.shape}")
            continue
        if want.dtype.kind in "biu":
            same = actual == want
        else:
            within = tolerance if want.dtype.itemsize > 2 else 2e-2
            same = np.isclose(actual.astype(complex), want.astype(complex), within, within, True)
        if not same.all():
            lines.append(f"{path}: {actual[~same][:4]}, not {want[~same][:4]}")
    return lines


def check(folder, function, open_axes, tolerance=2e-5, owned=(), expected=None, **arguments):
    """Runs `function` compiled with `open_axes` dynamic, and on the evaluator with fixed shapes.

    `open_axes` maps the names of arguments to their dynamic axes.
    """
    arrays = {name: np.asarray(arguments[name]) for name in inspect.signature(function).parameters}
    if expected is None:
        expected = function(*map(tf.constant, arrays.values()))
    leaves = [np.asarray(leaf) for leaf in tf.nest.flatten(expected)]
    np.savez(folder / "inputs.npz", *arrays.values())
    np.savez(folder / "expected.npz", *leaves)

    def signature(axes):
        return [
            tf.TensorSpec(
                [None if i in axes.get(name, ()) else size for i, size in enumerate(array.shape)],
                array.dtype,
                name,
            )
            for name, array in arrays.items()
        ]

    functions = {"compiled": (function, signature(open_axes))}
    if open_axes:
        functions["fixed"] = (function, signature({}))
    model = export(folder, functions, owned)
    commands = {
        "evaluated": [GRAFT, "run", model, "--reference", "--function", list(functions)[-1]],
        "compiled": [compile_model(model, folder / "program", "--function", "compiled")],
    }
    wrong = []
    for label, command in commands.items():
        run(*command, folder / "inputs.npz", "-o", folder / "results.npz")
        with np.load(folder / "results.npz") as results:
            wrong += [f"{label} {line}" for line in differences(results, leaves, tolerance)]
    assert not wrong, "\n".join(wrong)
