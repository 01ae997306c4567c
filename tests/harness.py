"""Runs the compiler, and the programs that it makes."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GRAFT = Path(os.environ.get("GRAFT", ROOT / "build/bin/graft")).resolve()
DEMO = ROOT / "samples/demo"


def run(*command, status=0, **options):
    """Runs a command that must end with `status`."""
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=300, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def refusal(*command, status=1, **options):
    """The message of a command that must fail and print nothing else."""
    done = run(*command, status=status, **options)
    assert done.stdout == ""
    return done.stderr


def write_model(folder, functions, name="model.graft"):
    path = folder / name
    path.write_text("graft 1\n" + functions)
    return path


def compile_model(model, output, *flags):
    run(GRAFT, "compile", model, "-o", output, *flags)
    return output
