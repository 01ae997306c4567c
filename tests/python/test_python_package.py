"""The `graft` package. Its PyTorch test runs where PyTorch is installed."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import graft as package
import ml_dtypes
import numpy as np
import pytest
from harness import ROOT, run, write_model

FUNCTIONS = """
function dense(params: {w: f32[2, 2], b: f32[2]}, x: f32[n, 2]) {
  return {y: add(dot(x, params.w), params.b)}
}
function echo(a: (none, [], named Pair(left: bf16[k], right: i4[2])), b: [u64[2], bool[], c64[]]) {
  return (a, b)
}
function head(x: i32[n], count: i64[]) {
  assert(less_equal(count, dim_value(dim=n)), message="too many")
  bind_dim(count, symbol=m, bound=n)
  return slice(x, sizes=[m])
}
function reverse(words: string[3]) {
  return slice(words, starts=[2], sizes=[3], steps=[-1])
}
"""
PARAMS = {"w": np.float32([[1, 2], [3, 4]]), "b": np.float32([10, 20])}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return package.compile(write_model(tmp_path_factory.mktemp("model"), FUNCTIONS), threads=2)


def test_arguments_go_by_position_or_name_in_any_layout(model):
    dense = model["dense"]
    assert dense.arguments[2] == package.Leaf("x", np.dtype("f4"), ("n", 2))
    x = np.arange(12.0).reshape(2, 6).T
    first = dense(PARAMS, x[:1])["y"]
    for given in [x, x.astype(">f4"), x.astype(int).tolist(), x[:0]]:
        y = dense(x=given, params=PARAMS)["y"]
        assert y.dtype == np.float32
        np.testing.assert_array_equal(y, np.asarray(given) @ PARAMS["w"] + PARAMS["b"])
    assert first.tolist() == [[28, 44]]


def test_containers_and_rare_types_come_back(model):
    left = np.array([1.5, -2], ml_dtypes.bfloat16)
    a, b = model["echo"]((None, [], {"right": [-8, 7], "left": left}), [[2**64 - 1, 1], True, 2j])
    assert a[:2] == (None, []) and type(a[2]).__name__ == "Pair"
    assert a[2].left.dtype == left.dtype and a[2].left.tolist() == [1.5, -2]
    assert a[2].right.tolist() == [-8, 7]
    assert [leaf.tolist() for leaf in b] == [[2**64 - 1, 1], True, 2j]
    assert model["head"](np.arange(5), 3).tolist() == [0, 1, 2]
    assert model["reverse"](["é", b"\0a\0", ""]).tolist() == [b"", b"\0a\0", "é".encode()]


def test_errors_name_the_leaf(model):
    dense, head = model["dense"], model["head"]
    for call, error, cause in [
        (lambda: dense({"w": PARAMS["w"]}, [[1, 1]]), TypeError, "params: missing key 'b'"),
        (lambda: dense(PARAMS), TypeError, "missing key 'x'"),
        (lambda: dense([1, 2], [[1, 1]]), TypeError, "params: expected a dict"),
        (lambda: dense(PARAMS, [[1, 1, 1]]), package.GraftError, r"x: expected f32\[n, 2\]"),
        (lambda: head([1.5], 1), TypeError, "x: expected int32, got float64"),
        (lambda: head([2**31], 1), ValueError, "x: 2147483648 does not fit"),
        (lambda: head([1], 2), package.GraftError, "too many"),
        (lambda: model(1), TypeError, "choose one of"),
        (lambda: package.compile("-no.onnx"), package.GraftError, "-no.onnx: No such file"),
    ]:
        with pytest.raises(error, match=cause):
            call()


def test_threads_and_forked_children_share_a_model(model):
    def call(value):
        return model["dense"](PARAMS, np.full((50_000, 2), value, "f4"))["y"][-1].tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(40))) == [[4 * i + 10, 6 * i + 20] for i in range(40)]
    if (child := os.fork()) == 0:
        try:
            os._exit(call(1) != [14, 26])
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_a_library_that_is_compiled_again_loads_anew(tmp_path):
    library, models = tmp_path / "1 réseau.so", []
    for offset in (1, 2):
        text = f"function f(x: f32[n]) {{ return add(x, f32[2] [{offset}, 0]) }}"
        flags = {"dims": {"n": 2}, "options": ["--weights=external"]}
        models.append(package.compile(write_model(tmp_path, text), output=library, **flags))
    models.append(package.load(library))
    assert [model([5, 5])[0] for model in models] == [6, 7, 7]


def test_variables_carry_over_and_can_be_read_written_and_reset(tmp_path):
    text = """variable total = f32[2] [1, 2]
              variable label = string[] "none yet"
              function record(x: f32[2], name: string[]) {
                before = @label
                @total = add(@total, x)
                @label = name
                return (before, @total) }"""
    record, long = package.compile(write_model(tmp_path, text)), b"ab" * 50_000
    assert [leaf.tolist() for leaf in record([1, 1], long)] == [b"none yet", [2, 3]]
    assert [leaf.tolist() for leaf in record([1, 1], "b")] == [long, [3, 4]]
    record.write("total", [10, 20])
    assert record.read("label") == b"b" and record([1, 1], "")[1].tolist() == [11, 21]
    record.reset()
    assert record.read("total").tolist() == [1, 2] and set(record.variables) == {"total", "label"}


class Moments(NamedTuple):
    mean: object
    count: object


def test_a_jax_function_keeps_its_own_containers():
    import jax

    @jax.tree_util.register_dataclass
    @dataclass
    class Step:
        moments: Moments
        noise: object

    def update(moments, batch, *, key, unused):
        mean = moments.mean + batch["x"].sum(0)
        return Step(Moments(mean, moments.count + 1), jax.random.bits(key, (2,)))

    moments, keywords = Moments(np.ones(3, "f4"), 1), {"key": jax.random.key(7), "unused": 0.0}
    open_batch = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 3"), np.float32)
    compiled = package.compile(update, moments, {"x": open_batch}, kwargs=keywords)
    batch = {"x": np.arange(6, dtype="f4").reshape(2, 3)}
    got, expected = compiled(moments, batch, **keywords), update(moments, batch, **keywords)
    assert type(got.moments) is Moments and type(got.noise) is np.ndarray
    jax.tree.map(np.testing.assert_array_equal, got, expected)

    difference = package.compile(lambda b, a: {"d": b - a}, 1.0, 1.0)
    assert difference(5.0, 2.0) == difference(a=2.0, b=5.0) == {"d": 3}


def test_a_pytorch_module_keeps_its_own_containers():
    torch = pytest.importorskip("torch")

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout())

        def forward(self, batch, unused, scale=1):
            y = self.layers(batch["x"]) * scale
            return {"y": y, "best": (y.argmax(1), None)}

    net, x, unused = Net(), torch.randn(5, 3), torch.ones(1)
    axes = {"batch/x": {0: "n"}}
    compiled = package.compile(net, {"x": x[:2]}, unused, kwargs={"scale": 3}, dynamic_axes=axes)
    assert net.layers[1].training
    got, expected = compiled({"x": x.numpy()}, unused, 3), net.eval()({"x": x}, unused, 3)
    np.testing.assert_allclose(got["y"], expected["y"].detach(), atol=1e-5)
    assert got["best"][0].tolist() == expected["best"][0].tolist() and got["best"][1] is None
    with pytest.raises(ValueError, match="scale was compiled as the constant 3"):
        compiled({"x": x}, unused, 4)


def test_the_package_is_also_the_command():
    done = run(sys.executable, "-m", "graft", "--version", cwd=ROOT / "python")
    assert done.stdout.startswith("graft 0.")
