"""Exports the training of a small network with Adam for main.c, and runs the same in JAX."""

import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

WIDTHS = [1, 32, 32, 1]
BATCH = 64
TARGET_LOSS = 0.002
Tree = Any


def initialize(seed: jax.Array) -> Tree:
    key, *layer_keys = jax.random.split(jax.random.PRNGKey(seed), len(WIDTHS))
    layers = [
        {"w": jax.random.normal(layer_key, shape) / shape[0] ** 0.5, "b": jnp.zeros(shape[1])}
        for layer_key, shape in zip(layer_keys, pairwise(WIDTHS), strict=True)
    ]
    zeros = jax.tree.map(jnp.zeros_like, layers)
    return {"layers": layers, "mean": zeros, "square": zeros, "step": jnp.int32(0), "key": key}


def loss_of(layers: Tree, x: jax.Array) -> jax.Array:
    """How far the network is from sin(x)."""
    y = x
    for layer in layers[:-1]:
        y = jnp.tanh(y @ layer["w"] + layer["b"])
    return jnp.mean((y @ layers[-1]["w"] + layers[-1]["b"] - jnp.sin(x)) ** 2)


def train_step(state: Tree) -> Tree:
    key, batch_key = jax.random.split(state["key"])
    x = jax.random.uniform(batch_key, (BATCH, 1), minval=-3, maxval=3)
    loss, gradients = jax.value_and_grad(loss_of)(state["layers"], x)
    step = state["step"] + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["mean"], gradients)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state["square"], gradients)
    rate = 0.003 * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    layers = jax.tree.map(
        lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), state["layers"], mean, square
    )
    state = {"layers": layers, "mean": mean, "square": square, "step": step, "key": key}
    return {"loss": loss, "state": state}


def main(folder: Path) -> None:
    seed = jnp.int32(0)
    state = initialize(seed)
    # Donating the state lets C pass the same buffers as arguments and results.
    step = jax.jit(train_step, donate_argnums=0)
    folder.mkdir(parents=True, exist_ok=True)
    for name, function, argument in [("init", jax.jit(initialize), seed), ("train", step, state)]:
        exported = jax.export.export(function)(argument)
        (folder / f"{name}.jaxexport").write_bytes(exported.serialize())

    state = jax.tree.map(jnp.copy, state)
    loss = 1.0
    while loss >= TARGET_LOSS:
        result = step(state)
        loss, state = float(result["loss"]), result["state"]
        if state["step"] % 100 == 1 or loss < TARGET_LOSS:
            print(f"step {state['step']}: loss {loss:.5f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
