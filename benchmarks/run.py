"""Times Graft's standalone executables beside ONNX Runtime and jax.jit.

Graft and its peer take turns on the same cores, for several rounds. A time is the median of
the rounds' medians, and a ratio is the median of the rounds' ratios, which cancels slow changes
in the machine's speed. Outputs must agree to 1e-4 of their largest value.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jax_rows
import models
import onnx_rows
import programs
from row import PeerCall

ROWS = onnx_rows.ROWS | jax_rows.ROWS
# These are only compiled.
COMPILE_ROWS = {"adam-compile": jax_rows.export_adam_update}
# Each of these is also timed beside the fixed-shape build of another row.
FIXED_TWINS = {"minilm-dynamic": "minilm"}
ROUND_SECONDS = 0.25

Record = dict[str, Any]


def compile_model(model: Path, flags: list[str], program: Path) -> Record:
    done = programs.run(programs.GRAFT, "compile", model, "-o", program, *flags)
    return {"compile_s": done.seconds, "compiler_mb": done.peak_mb}


def build(name: str, program: Path) -> Record:
    if name in COMPILE_ROWS:
        return compile_model(COMPILE_ROWS[name](models.cache_folder()), [], program)
    row = ROWS[name](models.cache_folder())
    record = compile_model(row.model, row.flags, program)
    if name in FIXED_TWINS:
        twin = ROWS[FIXED_TWINS[name]](models.cache_folder())
        compile_model(twin.model, twin.flags, program.with_name("fixed"))
    report = programs.run(programs.GRAFT, "inspect", row.model, "--json", *row.flags)
    return record | {"weights_mb": json.loads(report.output)["weights_bytes"] / 1e6}


def median_ms(call: PeerCall, runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def median_ratio(numerators: list[float], denominators: list[float]) -> float:
    return statistics.median(a / b for a, b in zip(numerators, denominators, strict=True))


def measure(name: str, program: Path, threads: int, rounds: int) -> Record:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    row = ROWS[name](models.cache_folder())
    peer = row.make_peer(threads)
    error = programs.checked_error(programs.call(program, row.inputs, "--threads", threads), peer())
    runs = min(max(round(ROUND_SECONDS * 1e3 / median_ms(peer, 5)), 5), 2000)
    inputs = programs.save_inputs(program.parent, row.inputs)
    own, theirs, fixed, peaks = [], [], [], []

    def bench(executable: Path) -> float:
        done = programs.run(executable, inputs, "--bench", "--threads", threads, "--runs", runs)
        if executable == program:
            peaks.append(done.peak_mb)
        return float(json.loads(done.output)["median_ms"])

    for _ in range(rounds):
        if name in FIXED_TWINS:
            fixed.append(bench(program.with_name("fixed")))
        own.append(bench(program))
        theirs.append(median_ms(peer, runs))
    return {
        "threads": threads,
        "graft_ms": statistics.median(own),
        "peer": row.peer,
        "peer_ms": statistics.median(theirs),
        "speedup": median_ratio(theirs, own),
        "error": error,
        "program_mb": max(peaks),
    } | ({"to_fixed": median_ratio(own, fixed)} if fixed else {})


def in_new_process(work: Callable[[], Record]) -> Record:
    """Peers size their thread pools once, and keep threads and memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work).result()


COLUMNS = {
    "row": "<18",
    "threads": ">7",
    "graft_ms": ">9.3f",
    "peer": ">11",
    "peer_ms": ">9.3f",
    "speedup": ">7.2f",
    "error": ">7.0e",
    "compile_s": ">9.1f",
    "compiler_mb": ">11.0f",
    "weights_mb": ">10.1f",
    "program_mb": ">10.1f",
    "to_fixed": ">8.2f",
}


def print_line(record: Record) -> None:
    def cell(key: str, spec: str) -> str:
        value = record.get(key, "")
        return format(value, spec.split(".")[0] if isinstance(value, str) else spec)

    print("  ".join(cell(key, spec) for key, spec in COLUMNS.items()).rstrip(), flush=True)


def run_row(name: str, options: argparse.Namespace, records: list[Record]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(scratch) / "program"
        built = {"row": name} | in_new_process(partial(build, name, program))
        if name in COMPILE_ROWS:
            records.append(built)
            print_line(built)
            return
        for threads in options.threads:
            record = built | in_new_process(
                partial(measure, name, program, threads, options.rounds)
            )
            records.append(record)
            print_line(record)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="the rows to run")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the table there")
    options = parser.parse_args()
    names = [name for name in [*ROWS, *COMPILE_ROWS] if re.search(options.only, name)]
    if not names:
        parser.error(f"no row matches; there are {', '.join([*ROWS, *COMPILE_ROWS])}")

    print_line({key: key for key in COLUMNS})
    records: list[Record] = []
    failed = False
    for name in names:
        try:
            run_row(name, options, records)
        except RuntimeError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed = True
    if options.json:
        options.json.write_text(json.dumps(records, indent=2) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
