"""Signatures: trees, names, donation and --bind."""

import collections
import dataclasses
import random
from typing import Any, NamedTuple

import jax
import numpy as np
import pytest
from jax_harness import normal


class Moments(NamedTuple):
    second: Any
    first: Any


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class State:
    weights: Any
    count: Any


jax.export.register_namedtuple_serialization(Moments, serialized_name="Moments")
jax.export.register_pytree_node_serialization(
    State, serialized_name="State", serialize_auxdata=lambda _: b"", deserialize_auxdata=tuple
)

KEYS = ["a", "B", "it's", 'q"]', "a/b", "~", "", "0", "größe", "\\", "\t", "\u200b", "free"]


def as_json(tree):
    if isinstance(tree, Moments):
        tree = tree._asdict()
    if isinstance(tree, State):
        tree = vars(tree)
    if isinstance(tree, dict):
        return {key: as_json(child) for key, child in reversed(tree.items())}
    if isinstance(tree, list | tuple):
        return [as_json(child) for child in tree]
    return None if tree is None else np.asarray(tree).tolist()


def random_tree(generator, depth, exact):
    """Only exact trees have None and empty containers, which text loses."""
    kind = generator.choice([tuple, list, dict, Moments, "leaf", None if exact else "leaf"])
    if kind is None:
        return None
    if depth == 0 or kind == "leaf":
        dtype = generator.choice([np.int32, np.float32, np.uint8])
        return np.full(generator.choice([(), (2,), (1, 3)]), generator.randrange(100), dtype)
    count = 2 if kind is Moments else generator.randint(0 if exact else 1, 3)
    children = [random_tree(generator, depth - 1, exact) for _ in range(count)]
    if kind is dict:
        return dict(zip(generator.sample(KEYS, count), children, strict=True))
    return Moments(*children) if kind is Moments else kind(children)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_random_trees_round_trip(harness, seed, exact):
    generator = random.Random(seed)
    trees = [random_tree(generator, 4, exact) for _ in range(5)]

    def increment(a, b, c, d, e):
        return jax.tree.map(lambda leaf: leaf + 1, [e, d, c, b, a])

    model = harness.export(increment, *trees)[0 if exact else 1]
    command = harness.compiled(model) if seed == 0 else harness.evaluated(model)
    expected = jax.jit(increment)(*trees)
    assert harness.tree(command, as_json(trees)) == as_json(expected)
    harness.expect(command, trees, expected)


def test_arguments_keep_their_names(harness):
    def function(state, unused, *rest, scale):
        del unused
        ordered = collections.OrderedDict(z=rest[0], a=rest[1])
        return State(state.weights * scale, state.count), ordered

    one = np.int32(1)
    exported, text = harness.export(jax.jit(function), State(one, one), [one], one, one, scale=one)
    state = {"count": 2, "weights": 3}
    arguments = {"scale": 5, "rest_1": 7, "rest_0": 6, "arg1": [0], "state": state}
    expected = [{"weights": 15, "count": 2}, {"z": 6, "a": 7}]
    assert harness.tree(harness.evaluated(exported), arguments) == expected
    arguments = {"scale": 5, "rest": [6, 7], "state": state}
    assert harness.tree(harness.evaluated(text), arguments) == expected


def test_text_keeps_indices_past_what_it_loses(harness):
    function = jax.jit(lambda x: (x[1], None, {2: x[1], 1000: x[1] + 1}))
    text = harness.write("model.mlir", function.lower((None, 1)).as_text(debug_info=True))
    assert harness.tree(harness.evaluated(text), [[None, 4]]) == [4, None, {"2": 4, "1000": 5}]


def test_unused_keys_and_text_without_names(harness):
    x = normal(2)
    function = jax.jit(lambda key, x: {"y": -x})
    exported, _ = harness.export(function, jax.random.key(0), x)
    harness.expect(harness.evaluated(exported), [jax.random.key(0), x], -x)
    plain = harness.write("plain.mlir", function.lower(jax.random.key(0), x).as_text())
    assert harness.tree(harness.evaluated(plain), {"arg0": [1, 2]}) == {"y": [-1, -2]}


def test_donation(harness):
    function = jax.jit(lambda rate, state: (rate, state[::-1] * rate), donate_argnums=1)
    arguments = (np.float32(2), normal(4))
    for model in harness.export(function, *arguments):
        assert "donate state to result.1" in harness.graph(model)


def test_bind_makes_a_subtree_constant(harness):
    def network(params, x):
        return jax.lax.scan(lambda h, row: (h @ params["w"][0] + row, None), params["b"], x)[0]

    params, x = {"w": [normal(8, 8)], "b": normal(8)}, normal(3, 8)
    model, _ = harness.export(network, params, x)
    weights = harness.folder / "weights.npz"
    np.savez(weights, **{"w/0": params["w"][0], "b": params["b"]})
    command = harness.compiled(model, "--bind", f"params={weights}")
    harness.expect(command, [x], network(params, x), 1e-4)
