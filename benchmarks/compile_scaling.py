"""Compiles graphs of 5,000 and 50,000 ops, and compares the CPU time and the peak memory.

Ten times the ops may cost at most twelve times as much of either.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GRAFT = os.environ.get("GRAFT", str(ROOT / "build/bin/graft"))
LARGEST_RATIO = 12


def chain(ops: int) -> Iterator[str]:
    """Elementwise ops in one line, which fusion has to cut somewhere."""
    yield "function f(x: f32[64], y: f32[64]) {"
    yield from ["x = tanh(add(mul(x, y), y))\nx = sub(x, y)"] * (ops // 4)
    yield "return x }"


def layers(ops: int) -> Iterator[str]:
    """A deep residual network with weights of its own in each layer, for any batch size."""
    yield "function f(x: f32[n, 4]) {"
    for layer in range(ops // 5):
        weights = [(layer * 16 + index) % 1009 / 1009 for index in range(16)]
        yield f"x = add(x, tanh(sub(dot(x, f32[4, 4] {weights}), x)))"
    yield "return x }"


def leaves(ops: int) -> Iterator[str]:
    """An optimizer's update of a wide tree."""
    count = ops // 4
    yield f"function f(p: [{'f32[16], ' * count}], g: [{'f32[16], ' * count}], rate: f32[16]) {{"
    for leaf in range(count):
        yield f"n{leaf} = sub(p.{leaf}, mul(rate, div(g.{leaf}, abs(p.{leaf}))))"
    yield f"return [{', '.join(f'n{leaf}' for leaf in range(count))}] }}"


def gradient(ops: int) -> Iterator[str]:
    """A forward pass whose every activation stays alive for the backward pass."""
    count = ops // 4
    yield "function f(a0: f32[8, 8], w: f32[8, 8]) {"
    for layer in range(count):
        yield f"a{layer + 1} = tanh(dot(a{layer}, w))"
    yield f"g = a{count}"
    for layer in reversed(range(count)):
        yield f"g = mul(dot(g, w), a{layer})"
    yield "return g }"


def tangle(ops: int) -> Iterator[str]:
    """Products of values from anywhere earlier, so that lifetimes overlap at random."""
    generator, count = random.Random(0), ops // 2
    yield "function f(v0: f32[8, 8]) {"
    for index in range(count):
        yield f"v{index + 1} = tanh(dot(v{index}, v{generator.randint(0, index)}))"
    yield f"return v{count} }}"


def loops(ops: int) -> Iterator[str]:
    """Many small loops, one after another."""
    yield "function f(x: f32[16], n: i32[]) {"
    body = "(i, p) { yield less(i, n) } (i, p) { yield add(i, 1), tanh(mul(add(p, x), p)) }"
    yield from [f"i, x = while(0, x) {body}"] * (ops // 8)
    yield "return x }"


GRAPHS: dict[str, Callable[[int], Iterator[str]]] = {
    graph.__name__: graph for graph in [chain, layers, leaves, gradient, tangle, loops]
}


def cost(name: str, ops: int, folder: Path) -> tuple[float, float]:
    """CPU-seconds of the compiler and its children, and megabytes of the largest of them."""
    model = folder / f"{name}-{ops}.graft"
    model.write_text("\n".join(["graft 1", *GRAPHS[name](ops)]))
    process = subprocess.Popen([GRAFT, "compile", model, "-o", folder / "program"])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{model.name} did not compile")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--ops", type=int, default=5000, help="in the smaller graph")
    parser.add_argument("--keep", type=Path, help="a folder for the graphs")
    options = parser.parse_args()
    print(f"| graph | CPU-seconds | ratio | peak MB | ratio |\n{'| --- ' * 5}|")
    ratios = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            small, large = (
                cost(name, options.ops * n, options.keep or Path(scratch)) for n in (1, 10)
            )
            time, memory = large[0] / small[0], large[1] / small[1]
            print(
                f"| {name} | {small[0]:.1f} → {large[0]:.1f} | {time:.1f} "
                f"| {small[1]:.0f} → {large[1]:.0f} | {memory:.1f} |",
                flush=True,
            )
            ratios += [time, memory]
    return max(ratios) > LARGEST_RATIO


if __name__ == "__main__":
    sys.exit(main())
