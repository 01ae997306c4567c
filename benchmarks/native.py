"""Builds and calls native.c."""

import ctypes
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any


@cache
def library(target: str = "host") -> ctypes.CDLL:
    cpu = "native" if target == "host" else target
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch) / "native.so"
        flags = ["-O2", f"-march={cpu}", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(
            ["clang-19", *flags, Path(__file__).with_suffix(".c"), "-o", built], check=True
        )
        loaded = ctypes.CDLL(str(built))
    loaded.peak_gflops.restype = ctypes.c_double
    return loaded


def peak_gflops(target: str) -> float:
    """Of one core in f32, with the instructions of a --target."""
    return statistics.median(float(library(target).peak_gflops()) for _ in range(3))


def median_ms(function: Any, arguments: Sequence[Any], runs: int) -> float:
    """Times a C function whose arguments are pointers and sizes."""
    words = (ctypes.c_void_p * 8)(*(ctypes.cast(word, ctypes.c_void_p) for word in arguments))
    times = (ctypes.c_double * runs)()
    library().time_calls(function, words, runs, times)
    return float(statistics.median(times))
