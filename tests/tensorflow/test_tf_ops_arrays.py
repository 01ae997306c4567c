"""Shapes, slices and indexing, against TensorFlow's eager kernels."""

import json

import numpy as np
import pytest
import tensorflow as tf
from harness import GRAFT, ROOT, compile_model, refusal, run
from ops_harness import RANDOM, check, export, normal
from tensorflow.python.framework import op_def_registry

TABLE = GRAFT.with_name("graft-tensorflow-ops")


def test_the_page_of_ops_is_current():
    assert run(TABLE).stdout == (ROOT / "docs/tensorflow-ops.md").read_text()


def test_outputs_have_tensorflows_names():
    rows = [line.split() for line in run(TABLE, "--outputs").stdout.splitlines()]
    assert {name: outputs for name, *outputs in rows} == {
        name: [output.name for output in op_def_registry.get(name).output_arg] for name, *_ in rows
    }


def test_movement(tmp_path):
    def movement(x, n, sizes):
        rows = tf.shape(x)[1]
        blocks = tf.space_to_batch(x, [2, 3], [[1, 1], [0, 0]])
        return {
            "sizes": (tf.shape(x, tf.int64), tf.size(x), tf.rank(x), (rows - 9) // 2, -rows % 3),
            "reshape": (tf.reshape(x, [rows // 2, -1]), tf.reshape(x, sizes), tf.squeeze(x[:1])),
            "empty": tf.reshape(x[:0], [0, -1, 2]),
            "ranges": (
                tf.range(n, -4, -2),
                tf.range(rows),
                tf.range(0.5, tf.cast(n, "float"), 0.7),
            ),
            "linspace": tf.linspace(0.0, x[0, 0, 0, 0], 5),
            "filled": (tf.fill([n, 2], 1.5), tf.ones_like(x[0]), tf.broadcast_to(n, [rows, n])),
            "joined": (tf.concat([x, x[..., :1]], -1), tf.stack(tf.unstack(x, axis=3), 1)),
            "split": (*tf.split(x, 2, 1), *tf.split(x, [1, -1, n], 2)),
            "tiled": (tf.tile(x[0], [1, n, 2]), tf.repeat(x[0, 0], n, 0)),
            "turned": (tf.reverse(x, [1, -1]), tf.roll(x, [n, -9], [1, 2]), tf.transpose(x)),
            "padded": [tf.pad(x[0], [[0, 1], [n, 2], [1, 0]], m) for m in ("REFLECT", "SYMMETRIC")],
            "constant": tf.pad(x[0], [[0, 1], [n, 2], [1, 0]], constant_values=7),
            "batch": (blocks, tf.batch_to_space(blocks, [3, 2], [[1, 0], [0, 2]])),
            "depth": (tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(x, 2)),
        }

    arguments = {"x": normal(2, 4, 6, 4), "n": np.int32(3), "sizes": np.int32([6, -1, 2])}
    check(tmp_path, movement, {"x": [0, 1, 2]}, **arguments)


def test_slices(tmp_path):
    def slices(x, i, j):
        update = tf.raw_ops.TensorStridedSliceUpdate
        return {
            "known": (x[1, ::-1], x[..., None, -2], x[-9:2, None, 5:1:-2], x[:, 3:1], x[-9::-1]),
            "run_time": (x[i], x[:, j], x[:, i:j], x[::j, j::-1], x[..., i : i + 9 : 2]),
            "slice": tf.slice(x, [i, 1, 0], [-1, i + 1, 2]),
            "updated": update(input=x, begin=[0, j], end=[3, 0], strides=[2, -1], value=7.0),
            "row": update(input=x, begin=[i], end=[0], strides=[1], value=x[0], shrink_axis_mask=1),
        }

    check(tmp_path, slices, {"x": [0, 1]}, x=normal(3, 6, 4), i=np.int32(1), j=np.int32(-2))


@pytest.mark.parametrize("rank_is_fixed_only", [False, True])
def test_random_slices_follow_numpy(tmp_path, rank_is_fixed_only):
    def item():
        bounds = [None, *range(-7, 8)]
        if RANDOM.random() < 0.2:
            return [None, int(RANDOM.integers(-3, 3))][RANDOM.integers(2)]
        return slice(RANDOM.choice(bounds), RANDOM.choice(bounds), RANDOM.choice([None, 2, -1, -3]))

    keys = [[item() for _ in range(RANDOM.integers(1, 4))] for _ in range(80)]
    for key in keys[::2]:
        key.insert(RANDOM.integers(len(key) + 1), ...)
    x = np.arange(60, dtype=np.int32).reshape(3, 5, 4)
    spec = tf.TensorSpec([None] * 3 if rank_is_fixed_only else x.shape, tf.int32)
    model = export(tmp_path, {"f": (lambda x: [x[tuple(key)] for key in keys], [spec])})
    run(GRAFT, "run", model, "--reference", json.dumps([x.tolist()]), "-o", tmp_path / "out.npz")
    for key, got in zip(keys, np.load(tmp_path / "out.npz").values(), strict=True):
        np.testing.assert_array_equal(got, x[tuple(key)], str(key), strict=True)


def test_indexing(tmp_path):
    def indexing(x, i, ids, edges):
        points = tf.stack([i, i[::-1]], 1)
        rows, segments = x[:, 0], ids - 1
        parts = tf.dynamic_partition(rows, i, 3)
        return {
            "gather": (tf.gather(x, points, axis=1), tf.gather(x, points, axis=2, batch_dims=1)),
            "gather_nd": (tf.gather_nd(x, points), tf.gather_nd(x, i[:, None], batch_dims=1)),
            "scatter": tf.scatter_nd(points, rows, [3, 3, 4]),
            "updates": [
                getattr(tf, f"tensor_scatter_nd_{kind}")(x, points, rows)
                for kind in ("update", "sub", "max")
            ],
            "sorted": [
                getattr(tf.math, f"segment_{kind}")(rows, ids) for kind in ("mean", "min", "prod")
            ],
            "unsorted": [
                getattr(tf.math, f"unsorted_segment_{kind}")(rows, segments, 4)
                for kind in ("sum", "max")
            ],
            "sparse": tf.sparse.segment_sqrt_n(rows, i, ids),
            "parts": (*parts, tf.dynamic_stitch([i, ids], [rows, -rows])),
            "one_hot": tf.one_hot(segments, 2, 5.0, -1.0, axis=0),
            "counts": (tf.math.bincount(ids), tf.math.bincount(points, maxlength=2, axis=-1)),
            "histogram": tf.histogram_fixed_width(x, [-1.0, 1.0], 5),
            "search": [tf.searchsorted(edges, edges[::7] * 2, side) for side in ("left", "right")],
            "buckets": tf.raw_ops.Bucketize(input=ids, boundaries=[0, 1.5, 3]),
            "where": (tf.where(rows > 0), tf.boolean_mask(x, i > 0)),
            "unique": (*tf.unique_with_counts(i), *tf.raw_ops.ListDiff(x=ids, y=i)),
            "sequence": tf.reverse_sequence(x, ids, 1),
            "unravel": tf.unravel_index(ids * 3, [2, 3, 2]),
            "dense": tf.sparse.to_dense(tf.sparse.from_dense(tf.nn.relu(rows)), -1.0),
        }

    check(
        tmp_path,
        indexing,
        {"x": [0], "i": [0], "ids": [0]},
        x=normal(5, 3, 4),
        i=np.int32([2, 0, 2, 1, 0]),
        ids=np.int32([0, 0, 1, 3, 3]),
        edges=np.sort(np.round(normal(45) * 3)),
    )


# Each takes a vector of integers: what it does, a good and a bad vector, and the error.
FAILURES = {
    "gather": (lambda i: tf.gather([1.0, 2.0], i), [1, 0], [0, -1], "out of range"),
    "index": (lambda i: i[i[0]], [-2, 0], [2, 0], "out of range"),
    "divide": (lambda i: 7 // i, [1, -2], [1, 0], "division by zero"),
    "power": (lambda i: 2**i, [0, 3], [1, -1], "negative power"),
    "scatter": (lambda i: tf.scatter_nd(i[:, None], i, [3]), [2, 0], [3, 0], "out of range"),
    "segments": (lambda i: tf.math.segment_sum(i, i), [0, 2], [2, 0], "not sorted"),
    "range": (lambda i: tf.range(i[0], i[1]), [1, 1], [1, 0], "leads away"),
    "slice": (lambda i: tf.slice(i, i[:1], i[1:]), [2, 0], [1, 2], "does not fit"),
}


def test_calls_fail_where_tensorflows_do(tmp_path):
    signature = [tf.TensorSpec([2], tf.int32)]
    model = export(tmp_path, {name: (case[0], signature) for name, case in FAILURES.items()})
    program = compile_model(model, tmp_path / "program")
    for name, (function, good, bad, message) in FAILURES.items():
        result = run(program, "--function", name, json.dumps([good])).stdout
        assert json.loads(result) == function(tf.constant(good)).numpy().tolist()
        with pytest.raises(tf.errors.InvalidArgumentError):
            function(tf.constant(bad))
        assert message in refusal(program, "--function", name, json.dumps([bad]))


def test_strings_move_and_compare(tmp_path):
    def strings(words):
        blank = tf.zeros_like(words)
        return tf.where(words == "b", blank, words[::-1]), tf.concat([words, ["c"]], 0) != "c"

    model = export(tmp_path, {"f": (strings, [tf.TensorSpec([None], tf.string)])})
    result = json.loads(run(GRAFT, "run", model, '[["a", "b", "c"]]').stdout)
    assert result == [["c", "", "a"], [True, True, False, False]]
