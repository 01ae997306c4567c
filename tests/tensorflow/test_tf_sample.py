"""Runs the commands in the sample's README, and compares the C program with TensorFlow."""

import os
import runpy
import shlex
import shutil
import sys

from harness import GRAFT, ROOT, run


def test_sample_prints_what_tensorflow_does(tmp_path, monkeypatch, capsys):
    folder = shutil.copytree(ROOT / "samples/tensorflow_counter", tmp_path / "sample")
    monkeypatch.chdir(folder)
    lines = (folder / "README.md").read_text().splitlines()
    export, *commands = [shlex.split(line) for line in lines if line.startswith("    ")][:4]
    monkeypatch.setattr(sys, "argv", export[1:])
    runpy.run_path(export[1], run_name="__main__")
    expected = capsys.readouterr().out

    programs = {"graft": GRAFT, "cc": os.environ.get("CC", "cc")}
    printed = [run(programs.get(name, name), *words).stdout for name, *words in commands]
    assert printed[-1] == expected
    assert [f"    {line}" for line in expected.splitlines()] == lines[-3:]
