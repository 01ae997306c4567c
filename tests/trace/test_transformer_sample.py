"""The C++ transformer sample, linked into its C program, against the same block in JAX."""

import io
import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import GRAFT, ROOT, run

TOKENS, WIDTH, HEADS = 16, 64, 4


def block(params, x):
    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    def norm(name, x):
        centred = x - x.mean(-1, keepdims=True)
        unit = centred * jax.lax.rsqrt(jnp.mean(centred**2, -1, keepdims=True) + 1e-5)
        return unit * params[name]["scale"] + params[name]["bias"]

    h = norm("attention_norm", x)
    query, key, value = (
        dense(name, h).reshape(1, TOKENS, HEADS, -1).transpose(0, 2, 1, 3)
        for name in ("query", "key", "value")
    )
    weights = jax.nn.softmax(query @ key.swapaxes(-1, -2) / np.sqrt(WIDTH / HEADS))
    x = x + dense("output", (weights @ value).transpose(0, 2, 1, 3).reshape(x.shape))
    return x + dense("down", jax.nn.gelu(dense("up", norm("mlp_norm", x))))


@pytest.fixture(scope="module")
def arguments():
    """What main.c passes."""
    sequence = iter(np.sin(np.arange(14.0 * WIDTH * WIDTH) ** 2) / 4)

    def take(*shape):
        return np.fromiter(sequence, np.float32, np.prod(shape)).reshape(shape)

    def norm():
        return {"scale": take(WIDTH), "bias": take(WIDTH)}

    def dense(inputs=WIDTH, outputs=WIDTH):
        return {"kernel": take(inputs, outputs), "bias": take(outputs)}

    params = {"attention_norm": norm()}
    params |= {name: dense() for name in ("query", "key", "value", "output")}
    params |= {"mlp_norm": norm(), "up": dense(outputs=4 * WIDTH), "down": dense(inputs=4 * WIDTH)}
    return params, take(1, TOKENS, WIDTH)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("transformer")
    run(GRAFT.parent / "export_transformer", folder)
    return folder


def test_c_program_matches_jax(exported, arguments):
    main = ROOT / "samples/cpp_transformer/main.c"
    flags = ["-std=c99", "-Wall", "-Werror", "-I.", "-lm", "-o", "transformer"]
    run(os.environ.get("CC", "cc"), main, "block.a", *flags, cwd=exported)
    printed = np.loadtxt(io.StringIO(run(exported / "transformer").stdout))
    np.testing.assert_allclose(printed, jax.jit(block)(*arguments)[0], atol=1e-4)


def test_kernels_are_as_many_as_from_jax(exported, arguments):
    def kernels(model):
        summary = json.loads(run(GRAFT, "inspect", model, "--json").stdout)
        calls = summary["functions"][0]["kernel_calls"]
        return summary["kernel_count"], sorted(call["kind"] for call in calls)

    (exported / "twin.mlir").write_text(jax.jit(block).lower(*arguments).as_text())
    assert kernels(exported / "block.graft") == kernels(exported / "twin.mlir")
