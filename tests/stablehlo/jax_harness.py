"""Runs JAX programs and StableHLO text through Graft."""

import json

import jax
import numpy as np
from harness import GRAFT, compile_model, refusal, run

RANDOM = np.random.default_rng(0)


def normal(*shape, dtype=np.float32):
    values = RANDOM.standard_normal(shape)
    if np.issubdtype(dtype, np.complexfloating):
        values = values + 1j * RANDOM.standard_normal(shape)
    return np.asarray(values, dtype)


def physical(leaf):
    """A PRNG key's words, or any other leaf as an array."""
    is_key = isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(leaf) if is_key else leaf)


def assert_leaves_match(got, expected, tolerance, label):
    leaves = jax.tree.leaves_with_path(expected)
    assert len(got) == len(leaves)
    for actual, (path, leaf) in zip(got, leaves, strict=True):
        want, where = physical(leaf), label + jax.tree_util.keystr(path)
        if actual.dtype.kind == "V":
            actual = actual.view(want.dtype)
        assert (actual.dtype, actual.shape) == (want.dtype, want.shape), where
        if jax.numpy.issubdtype(want.dtype, np.inexact):
            wide = np.complex128 if want.dtype.kind == "c" else np.float64
            np.testing.assert_allclose(
                actual.astype(wide), want.astype(wide), tolerance, tolerance, err_msg=where
            )
        else:
            np.testing.assert_array_equal(actual, want, err_msg=where)


class Harness:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, contents):
        path = self.folder / name
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return path

    def export(self, function, *arguments, **keywords):
        """Returns the program's .jaxexport file and its text."""
        jitted = function if hasattr(function, "lower") else jax.jit(function, keep_unused=True)
        exported = jax.export.export(jitted)(*arguments, **keywords)
        return (
            self.write("model.jaxexport", exported.serialize()),
            self.write("model.mlir", exported.mlir_module()),
        )

    def refusal(self, model):
        return refusal(GRAFT, "convert", model, "-o", self.folder / "refused.graft")

    def graph(self, model):
        return run(GRAFT, "convert", model, "-o", "-").stdout

    def compiled(self, model, *flags):
        """The command that runs the model's executable."""
        return [compile_model(model, self.folder / "program", *flags)]

    def evaluated(self, model, *flags):
        return [GRAFT, "run", model, "--reference", *flags]

    def inputs(self, arguments):
        paths = []
        for leaf in jax.tree.leaves(arguments):
            paths.append(self.folder / f"{len(paths)}.npy")
            np.save(paths[-1], physical(leaf))
        return paths

    def leaves(self, command, arguments):
        """The results, by path."""
        run(*command, *self.inputs(arguments), "-o", self.folder / "results.npz")
        with np.load(self.folder / "results.npz") as results:
            return dict(results)

    def tree(self, command, arguments):
        """Passes and returns JSON."""
        return json.loads(run(*command, self.write("in.json", json.dumps(arguments))).stdout)

    def expect(self, command, arguments, expected, tolerance=1e-5):
        got = list(self.leaves(command, arguments).values())
        label = "compiled" if len(command) == 1 else command[2].name
        assert_leaves_match(got, expected, tolerance, label)

    def check(self, function, *arguments, tolerance=1e-5):
        """Compares JAX with the compiled export, and with the evaluator on both kinds of text."""
        jitted = jax.jit(function, keep_unused=True)
        expected = jitted(*arguments)
        exported, text = self.export(jitted, *arguments)
        lowered = self.write("lowered.mlir", jitted.lower(*arguments).as_text(debug_info=True))
        for command in [self.evaluated(text), self.evaluated(lowered), self.compiled(exported)]:
            self.expect(command, arguments, expected, tolerance)

    def check_text(self, text, arguments, expected, tolerance=1e-5):
        model = self.write("model.mlir", text)
        for command in [self.evaluated(model), self.compiled(model)]:
            self.expect(command, arguments, expected, tolerance)
