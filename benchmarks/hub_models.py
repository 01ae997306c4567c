"""Checks public models against ONNX Runtime, each at several sizes from one executable.

python benchmarks/hub_models.py [--only REGEX]
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import models
import numpy as np
import programs
from onnx_rows import minilm_inputs, onnx_runtime

random = np.random.default_rng(0)


def normal(*shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


class Pair:
    """One model, compiled with no flags and loaded in ONNX Runtime."""

    def __init__(self, name: str, folder: Path) -> None:
        model = models.fetch(f"{name}.onnx")
        self.program = folder / "program"
        programs.run(programs.GRAFT, "compile", model, "-o", self.program)
        self.peer = onnx_runtime(model, threads=1)
        self.errors: list[float] = []

    def compare(
        self, inputs: Sequence[np.ndarray], peer_inputs: Sequence[np.ndarray] | None = None
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        got = programs.call(self.program, inputs, "--threads", 1)
        want = self.peer(peer_inputs or inputs)
        self.errors.append(programs.checked_error(got, want))
        return got, want


def minilm(pair: Pair) -> None:
    for batch, length in (1, 5), (3, 77), (1, 512):
        tokens, mask, kinds = minilm_inputs(batch, length)
        mask[-1, length - 2 :] = 0
        pair.compare([tokens, mask, kinds])


def distilgpt2(pair: Pair) -> None:
    """Each side feeds its own cache back, and must pick the same tokens."""
    for length in 1, 7, 40:
        tokens = random.integers(0, 5000, (1, length))
        cache = peer_cache = normal(6, 2, 1, 12, 0, 64)
        for _ in range(8):
            got, want = pair.compare([tokens, cache], [tokens, peer_cache])
            tokens, cache, peer_cache = got[0].argmax(-1, keepdims=True), got[1], want[1]
            if tokens.item() != want[0].argmax():
                raise RuntimeError("the greedy tokens differ")


def whisper_decoder(pair: Pair) -> None:
    for batch, length, frames in (1, 1, 1500), (2, 9, 1500), (1, 33, 211):
        pair.compare([random.integers(0, 50000, (batch, length)), normal(batch, frames, 384)])


def whisper_encoder(pair: Pair) -> None:
    for batch in 1, 2:
        pair.compare([normal(batch, 80, 3000) * 0.5])


def vit(pair: Pair) -> None:
    for batch in 1, 3:
        pair.compare([normal(batch, 3, 224, 224)])


CHECKS: dict[str, Callable[[Pair], None]] = {
    "minilm": minilm,
    "distilgpt2": distilgpt2,
    "whisper-decoder": whisper_decoder,
    "whisper-encoder": whisper_encoder,
    "vit": vit,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the models to check")
    only = parser.parse_args().only
    names = [name for name in CHECKS if re.search(only, name)]
    if not names:
        parser.error(f"no model matches; there are {', '.join(CHECKS)}")
    failed = False
    for name in names:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                pair = Pair(name, Path(scratch))
                CHECKS[name](pair)
            outcome = f"{len(pair.errors)} calls match; largest error {max(pair.errors):.1e}"
        except RuntimeError as error:
            outcome, failed = f"FAILED: {error}", True
        print(f"{name}: {outcome}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
