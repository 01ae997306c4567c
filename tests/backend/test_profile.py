"""`--profile`: the table that an executable prints as it exits."""

import json

import pytest
from harness import compile_model, run, write_model

MODEL = """
function main(x: f32[n, 64], w: f32[64, 32]) {
  origin "layer \\x1b[0m%s"
  y = dot(x, w)
  origin "sum"
  return reduce(y, with=add)
}
"""


def test_it_counts_calls_operations_and_bytes(tmp_path):
    program = tmp_path / "model"
    compile_model(write_model(tmp_path, MODEL), program, "--profile")
    done = run(program, json.dumps([[[1] * 64] * 50, [[2] * 32] * 64]))
    assert json.loads(done.stdout) == 50 * 64 * 32 * 2

    _, *rows, total = done.stderr.splitlines()
    shares = [float(row.split("%")[0]) for row in rows]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) == pytest.approx(100, abs=0.5)
    product = next(row for row in rows if "contraction" in row)
    assert product.endswith("layer ?[0m%s")
    assert product.split()[2] == "1"
    assert float(product.split()[6]) == pytest.approx((50 * 96 + 64 * 32) * 4e-6, abs=1e-3)
    operations = float(total.split()[-2])
    assert operations == pytest.approx(2 * 50 * 64 * 32 + 50 * 32, rel=1e-3)


def test_an_ordinary_build_prints_nothing(tmp_path):
    program = tmp_path / "model"
    compile_model(write_model(tmp_path, MODEL), program)
    assert run(program, json.dumps([[[1] * 64], [[2] * 32] * 64])).stderr == ""
