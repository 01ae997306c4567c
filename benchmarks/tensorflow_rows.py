"""Times a map and reduce over a range in Graft and in tf.data. Needs TensorFlow."""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import programs
import tensorflow as tf


def sum_of_remainders(bound: tf.Tensor) -> tf.Tensor:
    # The remainder leaves the loop no closed form.
    remainders = tf.data.Dataset.range(bound).map(lambda x: x * x % 1009)
    return remainders.reduce(np.int64(0), lambda total, x: total + x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bound", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=3, help="of tf.data")
    options = parser.parse_args()

    module = tf.Module()
    module.total = tf.function(sum_of_remainders, input_signature=[tf.TensorSpec([], tf.int64)])
    bound = np.array(options.bound, np.int64)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = folder / "program"
        tf.saved_model.save(module, folder / "model", signatures={})
        programs.run(programs.GRAFT, "compile", folder / "model", "-o", program)
        (got,) = programs.call(program, [bound])
        timed = programs.run(program, programs.save_inputs(folder, [bound]), "--bench")
    graft_ms = json.loads(timed.output)["median_ms"]

    module.total(1)
    times = []
    for _ in range(options.runs):
        start = time.perf_counter()
        want = module.total(bound).numpy()
        times.append(1000 * (time.perf_counter() - start))
        if got != want:
            raise RuntimeError(f"Graft gives {got}, and tf.data {want}")
    peer_ms = statistics.median(times)
    print("| elements | Graft, ms | tf.data, ms | ratio | Graft's peak memory, MB |")
    print("| --- | --- | --- | --- | --- |")
    print(
        f"| {options.bound:,} | {graft_ms:.3g} | {peer_ms:,.0f} | {peer_ms / graft_ms:,.0f}× "
        f"| {timed.peak_mb:.1f} |"
    )


if __name__ == "__main__":
    main()
