"""Symbolic shapes: one executable against JAX at several sizes."""

import jax
import jax.numpy as jnp
import numpy as np
from harness import refusal
from jax import lax
from jax_harness import normal


def specs(*shapes):
    scope = jax.export.SymbolicScope()
    return [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), np.float32)
        for shape in shapes
    ]


def check(harness, function, shapes, *calls):
    exported, text = harness.export(function, *specs(*shapes))
    commands = [harness.evaluated(text), harness.compiled(exported)]
    for sizes in calls:
        arguments = [normal(*shape) for shape in sizes]
        expected = jax.jit(function)(*arguments)
        for command in commands:
            harness.expect(command, arguments, expected, 1e-4)
    return commands[1]


def test_attention_over_any_batch_and_length(harness):
    def attend(x, memory):
        causal = jnp.tri(x.shape[1], dtype=bool)
        weights = jax.nn.softmax(jnp.where(causal, x @ memory.mT, -jnp.inf))
        return (weights @ memory).reshape(-1, 4), x.mean(1)

    shapes = ["batch, length, 4"] * 2
    command = check(harness, attend, shapes, [(1, 1, 4)] * 2, [(3, 19, 4)] * 2)
    graph = harness.graph(harness.folder / "model.mlir")
    assert "(x: f32[batch, length, 4], memory: f32[batch, length, 4])" in graph
    assert "memory" in refusal(*command, *harness.inputs([normal(2, 3, 4), normal(1, 3, 4)]))

    fixed = harness.evaluated(harness.folder / "model.jaxexport", "--dim", "batch=2")
    arguments = [normal(2, 5, 4), normal(2, 5, 4)]
    harness.expect(fixed, arguments, attend(*arguments))


def test_sizes_that_are_expressions(harness):
    def pairs(x, y):
        return x.reshape(-1, 2).sum(1) + y[1:], jnp.pad(x, (y.shape[0], 1))[::3]

    command = check(harness, pairs, ["2*n", "n + 1"], [(2,), (2,)], [(14,), (8,)])
    for sizes, cause in [((5, 3), "remainder"), ((6, 3), "inconsistency")]:
        assert cause in refusal(*command, *harness.inputs([normal(n) for n in sizes]))


def test_windows_over_any_image(harness):
    def image(x, w):
        y = lax.conv(x[None, None], w, (2, 1), "SAME")[0, 0]
        return lax.reduce_window(y, -jnp.inf, lax.max, (2, 2), (2, 2), "SAME"), x.cumsum(0)

    filters = (1, 1, 3, 3)
    check(harness, image, ["h, w", "1, 1, 3, 3"], [(1, 2), filters], [(9, 12), filters])


def test_indexing_sorting_and_loops(harness):
    def mixed(x, y):
        n = x.shape[0]
        start = y.argmax()
        return {
            "window": lax.dynamic_slice(jnp.concatenate([y, x]), (start,), (n,)),
            "order": (jnp.argsort(x), lax.top_k(jnp.concatenate([x, y]), n)),
            "scan": lax.scan(lambda total, item: (total + item, total), y, x),
            "running": lax.cumlogsumexp(x),
            "scatter": x.at[jnp.arange(y.shape[0]) % n].add(y),
        }

    check(harness, mixed, ["n", "m"], [(1,), (3,)], [(6,), (4,)])


def test_solve_and_random_bits(harness):
    def solve(a):
        return jnp.linalg.solve(a, jax.random.uniform(jax.random.key(0), a.shape[:1]))

    check(harness, solve, ["n, n"], [(1, 1)], [(4, 4)])
