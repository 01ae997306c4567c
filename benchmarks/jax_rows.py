"""The benchmark's JAX programs, each beside jax.jit.

JAX is imported inside the functions, since it sizes its thread pool on first use.
"""

import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from row import Row

Tree = Any

VOCABULARY, WIDTH, HEADS, LAYERS, BATCH, LENGTH = 512, 128, 4, 2, 8, 64
SCAN_STEPS, SCAN_WIDTH = 1000, 64
ADAM_LEAVES, ADAM_SHAPES = 10_000, 10


def normal(random: np.random.Generator, *shape: int, scale: float = 1.0) -> np.ndarray:
    return (random.standard_normal(shape) * scale).astype(np.float32)


def adam(state: Tree, gradients: Tree) -> Tree:
    import jax

    step = state["step"] + 1
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["mean"], gradients)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state["square"], gradients)
    rate = 1e-3 * jax.numpy.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    params = jax.tree.map(
        lambda p, m, v: p - rate * m / (jax.numpy.sqrt(v) + 1e-8), state["params"], mean, square
    )
    return {"params": params, "mean": mean, "square": square, "step": step}


def adam_state(params: Tree) -> Tree:
    """A state in mid-training: on the first step, Adam magnifies rounding in tiny gradients."""
    import jax

    return {
        "params": params,
        "mean": jax.tree.map(np.zeros_like, params),
        "square": jax.tree.map(lambda leaf: np.full_like(leaf, 1e-4), params),
        "step": np.int32(100),
    }


def transformer_params(random: np.random.Generator) -> Tree:
    def dense(inputs: int, outputs: int) -> Tree:
        weights = normal(random, inputs, outputs, scale=inputs**-0.5)
        return {"w": weights, "b": np.zeros(outputs, np.float32)}

    def norm() -> Tree:
        return {"scale": np.ones(WIDTH, np.float32), "offset": np.zeros(WIDTH, np.float32)}

    def block() -> Tree:
        return {
            "attention_norm": norm(),
            "qkv": dense(WIDTH, 3 * WIDTH),
            "out": dense(WIDTH, WIDTH),
            "mlp_norm": norm(),
            "up": dense(WIDTH, 4 * WIDTH),
            "down": dense(4 * WIDTH, WIDTH),
        }

    return {
        "tokens": normal(random, VOCABULARY, WIDTH, scale=0.1),
        "positions": normal(random, LENGTH, WIDTH, scale=0.1),
        "blocks": [block() for _ in range(LAYERS)],
        "final_norm": norm(),
    }


def transformer_loss(params: Tree, tokens: Any) -> Any:
    import jax
    import jax.numpy as jnp

    def dense(layer: Tree, x: Any) -> Any:
        return x @ layer["w"] + layer["b"]

    def norm(layer: Tree, x: Any) -> Any:
        return jax.nn.standardize(x) * layer["scale"] + layer["offset"]

    x = params["tokens"][tokens[:, :-1]] + params["positions"]
    for block in params["blocks"]:
        qkv = dense(block["qkv"], norm(block["attention_norm"], x))
        q, k, v = jnp.split(qkv.reshape(BATCH, LENGTH, 3 * HEADS, -1), 3, axis=2)
        attended = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x += dense(block["out"], attended.reshape(x.shape))
        x += dense(block["down"], jax.nn.gelu(dense(block["up"], norm(block["mlp_norm"], x))))
    log_odds = jax.nn.log_softmax(norm(params["final_norm"], x) @ params["tokens"].T)
    return -jnp.take_along_axis(log_odds, tokens[:, 1:, None], axis=-1).mean()


def train_step(state: Tree, tokens: Any) -> Tree:
    import jax

    loss, gradients = jax.value_and_grad(transformer_loss)(state["params"], tokens)
    return {"state": adam(state, gradients), "loss": loss}


def recurrence(params: Tree, inputs: Any) -> Tree:
    import jax
    import jax.numpy as jnp

    def step(hidden: Any, x: Any) -> Tree:
        hidden = jnp.tanh(hidden @ params["recurrent"] + x @ params["input"] + params["bias"])
        return hidden, hidden

    return jax.lax.scan(step, jnp.zeros(SCAN_WIDTH), inputs)


def export(path: Path, function: Callable[..., Tree], *arguments: Tree) -> Path:
    import jax

    if not path.exists():
        path.write_bytes(jax.export.export(jax.jit(function))(*arguments).serialize())
    return path


class Xla:
    """A call takes about 10 microseconds of Python, which is small beside these rows."""

    def __init__(self, function: Callable[..., Tree], arguments: Tree) -> None:
        import jax

        self.arguments = jax.device_put(arguments)
        start = time.perf_counter()
        self.compiled = jax.jit(function).lower(*self.arguments).compile()
        self.compile_s = time.perf_counter() - start

    def results(self) -> list[Any]:
        import jax

        return list(jax.tree.leaves(jax.block_until_ready(self.compiled(*self.arguments))))

    def median_ms(self, runs: int) -> float:
        return statistics.median(timeit.repeat(self.results, number=1, repeat=runs)) * 1e3

    def footprint(self) -> dict[str, float]:
        return {"compile_s": self.compile_s}


def row_of(path: Path, function: Callable[..., Tree], *arguments: Tree) -> Row:
    import jax

    inputs = [np.asarray(leaf) for leaf in jax.tree.leaves(arguments)]
    model = export(path, function, *arguments)
    return Row(model, inputs, {"xla": lambda _threads, _like: Xla(function, arguments)})


def train_step_row(cache: Path) -> Row:
    random = np.random.default_rng(0)
    state = adam_state(transformer_params(random))
    tokens = random.integers(VOCABULARY, size=(BATCH, LENGTH + 1), dtype=np.int32)
    return row_of(cache / "train_step.jaxexport", train_step, state, tokens)


def scan_row(cache: Path) -> Row:
    random = np.random.default_rng(0)
    params = {
        "recurrent": normal(random, SCAN_WIDTH, SCAN_WIDTH, scale=0.5 * SCAN_WIDTH**-0.5),
        "input": normal(random, SCAN_WIDTH, SCAN_WIDTH, scale=SCAN_WIDTH**-0.5),
        "bias": normal(random, SCAN_WIDTH),
    }
    inputs = normal(random, SCAN_STEPS, SCAN_WIDTH)
    return row_of(cache / "scan.jaxexport", recurrence, params, inputs)


ROWS: dict[str, Callable[[Path], Row]] = {"jax-train-step": train_step_row, "jax-scan": scan_row}


def export_adam_update(cache: Path) -> Path:
    shapes = [(8 + index, 16) if index % 2 else (32 + index,) for index in range(ADAM_SHAPES)]
    params = [np.zeros(shapes[index % ADAM_SHAPES], np.float32) for index in range(ADAM_LEAVES)]
    return export(cache / "adam_update.jaxexport", adam, adam_state(params), params)
