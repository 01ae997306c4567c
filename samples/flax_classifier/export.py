"""Trains a small Flax network to tell three spirals apart, and exports it for main.c."""

import sys
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax

ARMS = 3


class Classifier(nn.Module):  # type: ignore[misc, unused-ignore]
    @nn.compact  # type: ignore[untyped-decorator, unused-ignore]
    def __call__(self, points: jax.Array) -> jax.Array:
        hidden = nn.tanh(nn.Dense(32, name="hidden")(points))
        return nn.Dense(ARMS, name="output")(hidden)


def classify(params: Any, points: jax.Array) -> dict[str, jax.Array]:
    logits: Any = Classifier().apply({"params": params}, points)
    return {"label": logits.argmax(axis=-1), "probabilities": nn.softmax(logits)}


def train() -> Any:
    labels = np.arange(300) % ARMS
    radius = np.linspace(0.1, 1, len(labels))
    angle = 2 * np.pi * labels / ARMS + 3 * radius
    points = np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1)
    optimizer = optax.adam(0.03)

    def loss(params: Any) -> Any:
        logits = Classifier().apply({"params": params}, points)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    def step(_: int, state: Any) -> Any:
        params, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(params), moments)
        return optax.apply_updates(params, updates), moments

    params = Classifier().init(jax.random.key(0), points)["params"]
    return jax.lax.fori_loop(0, 300, step, (params, optimizer.init(params)))[0]


def main(folder: Path) -> None:
    params = train()
    points = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, 2"), np.float32)
    exported = jax.export.export(jax.jit(classify))(params, points)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "classifier.jaxexport").write_bytes(exported.serialize())
    np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(params)]).tofile(folder / "params.bin")

    result = classify(params, jax.numpy.array([[0.0, 0.5], [-0.45, -0.2], [0.45, -0.3]]))
    for label, probabilities in zip(result["label"], result["probabilities"], strict=True):
        print(f"arm {label} with probability {probabilities[label]:.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
