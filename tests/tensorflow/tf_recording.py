"""Records calls on a tf.Module, and replays them on the evaluator and on compiled code."""

import json

import numpy as np
import tensorflow as tf
from harness import GRAFT, compile_model, refusal, run


def spec(*shape, dtype=tf.float32):
    return tf.TensorSpec(shape, dtype)


FLOAT = spec()
INT = spec(dtype=tf.int32)
LONG = spec(dtype=tf.int64)
BOOL = spec(dtype=tf.bool)


def typed(*specs):
    return tf.function(input_signature=specs)


def noise(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def as_json(tree):
    """A tree as Graft's programs print it."""
    if hasattr(tree, "_asdict"):
        tree = tree._asdict()
    if isinstance(tree, dict):
        return {key: as_json(item) for key, item in tree.items()}
    if isinstance(tree, list | tuple):
        return [as_json(item) for item in tree]
    if hasattr(tree, "shape"):
        return as_json(np.asarray(tree).tolist())
    return tree.decode() if isinstance(tree, bytes) else tree


def assert_same_tree(got, want, where):
    if isinstance(want, dict):
        assert isinstance(got, dict) and got.keys() == want.keys(), f"{where}: {got} != {want}"
        for key in want:
            assert_same_tree(got[key], want[key], f"{where}/{key}")
    elif isinstance(want, list):
        assert isinstance(got, list) and len(got) == len(want), f"{where}: {got} != {want}"
        for index, item in enumerate(want):
            assert_same_tree(got[index], item, f"{where}/{index}")
    elif isinstance(want, float):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=where)
    else:
        assert type(got) is type(want) and got == want, f"{where}: {got} != {want}"


class Recording:
    """Saves a module, and then stands in for it: `recording.update(x)` calls it and takes note."""

    def __init__(self, module, folder, **saving):
        self.module = module
        self.model = folder / "model"
        self.program = folder / "program"
        self.calls = []
        tf.saved_model.save(module, self.model, **saving)

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.module, name)(*arguments)
            self.calls.append((name, as_json(arguments), as_json(result)))
            return result

        return call

    def replay(self):
        """Makes all the calls in one process, so that variables carry over."""
        words = []
        for name, arguments, _ in self.calls:
            words += ["--then", "--function", name, json.dumps(arguments)]
        compile_model(self.model, self.program)
        players = {
            "evaluated": [GRAFT, "run", self.model, "--reference"],
            "compiled": [self.program],
        }
        for label, command in players.items():
            lines = run(*command, *words[1:]).stdout.splitlines()
            for index, (line, (name, _, want)) in enumerate(zip(lines, self.calls, strict=True)):
                assert_same_tree(json.loads(line), want, f"{label} call {index}, {name}")

    def failure(self, name, *arguments):
        """The message of a compiled call that must fail."""
        return refusal(self.program, "--function", name, json.dumps(as_json(arguments)))
