"""Runs the commands in each sample's README, and compares the C program with JAX."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

SAMPLES = Path(__file__).parents[2] / "samples"


@pytest.mark.parametrize("name", ["flax_classifier", "jax_training"])
def test_sample_prints_what_jax_does(harness, monkeypatch, name):
    if name.startswith("flax"):
        pytest.importorskip("flax")
        pytest.importorskip("optax")
    programs = {
        "python": sys.executable,
        "graft": Path(harness.graft).resolve(),
        "cc": os.environ.get("CC", "cc"),
    }
    monkeypatch.chdir(shutil.copytree(SAMPLES / name, harness.folder / name))
    commands = re.search(r"(^    .*\n)+", Path("README.md").read_text(), re.MULTILINE)[0]
    outputs = []
    for program, *words in map(shlex.split, commands.splitlines()):
        outputs.append(harness.output(programs.get(program, program), *words))
    in_jax, in_c = (np.float64(re.findall(r"[\d.]+", outputs[i])) for i in (0, -1))
    assert len(in_jax) >= 6
    np.testing.assert_allclose(in_c, in_jax, rtol=0.02)
