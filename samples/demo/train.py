"""Train a three-layer network to read smudged 7x5 digits, and write it as digits.graft."""

import base64
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Layer = tuple[Array, Array]

FONT = """
.###. ..#.. .###. ####. ...#. ##### ..##. ##### .###. .###.
#...# .##.. #...# ....# ..##. #.... .#... ....# #...# #...#
#...# ..#.. ....# ....# .#.#. ####. #.... ...#. #...# #...#
#...# ..#.. ...#. .###. #..#. ....# ####. ..#.. .###. .####
#...# ..#.. ..#.. ....# ##### ....# #...# .#... #...# ....#
#...# ..#.. .#... ....# ...#. #...# #...# .#... #...# ...#.
.###. .###. ##### ####. ...#. .###. .###. .#... .###. .##..
"""
WIDTHS = [35, 24, 16, 10]

MODEL = """graft 1

# Reads digits from images of 7 by 5 pixels, each 0 or 1. Written by train.py.
# On 10,000 fresh images with a tenth of their pixels flipped, it gets {accuracy:.1%} right.
function read(images: f32[n, 7, 5]) {{
{weights}

  pixels = reshape(images, shape=[n, 35])
  first = max(add(dot(pixels, w0), b0), 0)
  second = max(add(dot(first, w1), b1), 0)
  scores = add(dot(second, w2), b2)

  digits = iota(type=i32[n, 10], axis=1)
  best = reduce(scores, axes=[1], with=max)
  gaps = sub(scores, reshape(best, shape=[n, 1]))
  digit = reduce(select(equal(gaps, 0), digits, 9), axes=[1], with=min)
  return {{digit: digit, confidence: div(1, reduce(exp(gaps), axes=[1], with=add))}}
}}
"""


def examples(random: np.random.Generator, count: int) -> tuple[Array, NDArray[np.int64]]:
    rows = [line.split() for line in FONT.strip().splitlines()]
    glyphs = np.array([[mark == "#" for row in rows for mark in row[d]] for d in range(10)])
    digits = random.integers(10, size=count)
    return (glyphs[digits] ^ (random.random((count, 35)) < 0.1)).astype(np.float64), digits


def activations(layers: list[Layer], images: Array) -> list[Array]:
    values = [images]
    for index, (weights, bias) in enumerate(layers):
        sums = values[-1] @ weights + bias
        values.append(sums if index == len(layers) - 1 else np.maximum(sums, 0))
    return values


def train(random: np.random.Generator, steps: int = 6000, batch: int = 128) -> list[Layer]:
    layers = [
        (random.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), np.zeros(outputs))
        for inputs, outputs in zip(WIDTHS, WIDTHS[1:])
    ]
    for step in range(steps):
        images, digits = examples(random, batch)
        *inputs, scores = activations(layers, images)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        gradient = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[digits]) / batch
        rate = 0.2 * (1 - step / steps)
        for (weights, bias), below in zip(reversed(layers), reversed(inputs)):
            passed_down = (gradient @ weights.T) * (below > 0)
            weights -= rate * below.T @ gradient
            bias -= rate * gradient.sum(axis=0)
            gradient = passed_down
    return layers


def constant(name: str, array: Array) -> str:
    text = base64.b64encode(array.astype("<f4").tobytes()).decode()
    return f'  {name} = f32{list(array.shape)} base64 "{text}"'


def main() -> None:
    random = np.random.default_rng(0)
    layers = train(random)
    images, digits = examples(random, 10_000)
    accuracy = np.mean(activations(layers, images)[-1].argmax(axis=1) == digits)
    lines = [
        constant(f"{letter}{index}", array)
        for index, layer in enumerate(layers)
        for letter, array in zip("wb", layer)
    ]
    path = Path(__file__).with_name("digits.graft")
    path.write_text(MODEL.format(accuracy=accuracy, weights="\n".join(lines)))
    print(f"{path.name}: {accuracy:.1%} right on fresh images")


if __name__ == "__main__":
    main()
