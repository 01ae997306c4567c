"""Branches, loops, tensor lists and datasets."""

import numpy as np
import pytest
import tensorflow as tf
from harness import GRAFT, refusal
from tf_recording import BOOL, INT, LONG, Recording, noise, spec, typed

Dataset = tf.data.Dataset


class Flow(tf.Module):
    @typed(INT, spec(None))
    def pick(self, index, x):
        return tf.switch_case(index, [lambda: x * 2, lambda: x[:1], lambda: tf.concat([x, x], 0)])

    @typed(BOOL, spec(None))
    def positives(self, wanted, x):
        return tf.boolean_mask(x, x > 0) if wanted else x

    @typed(INT)
    def collatz(self, n):
        steps = 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
            if steps >= 50:
                break
        return steps, n

    @typed(INT)
    def triangle(self, n):
        total = 0
        for i in tf.range(n):
            for j in tf.range(i):
                total += i * j
        return total

    @typed(spec(None, 2))
    def scans(self, rows):
        running = tf.scan(lambda total, row: 0.5 * total + row, rows, tf.zeros(2))
        return running, tf.map_fn(tf.reduce_max, rows), tf.foldr(tf.subtract, rows)

    @typed(spec(None, None, 2), spec(None, 2))
    def recur(self, steps, state):
        return tf.scan(lambda h, x: tf.tanh(h + x), steps, state)

    @typed(INT)
    def collect(self, n):
        squares = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for i in tf.range(n):
            if i % 3 != 1:
                squares = squares.write(squares.size(), [i, i * i])
        return squares.stack(), squares.concat()

    @typed(spec(None, 2), INT)
    def prefixes(self, rows, n):
        ragged = tf.TensorArray(tf.float32, size=n + 2, infer_shape=False, element_shape=[None, 2])
        ragged = ragged.write(0, tf.ones([3, 2])).write(1, rows)
        for i in tf.range(n):
            ragged = ragged.write(i + 2, rows[:i])
        return ragged.concat(), ragged.read(1)

    @typed(spec(None), INT)
    def grow(self, x, n):
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(x, tf.TensorShape([None]))]
            )
            x = tf.concat([x, x[-2:] + 1], 0)
        return x

    @typed(spec(3), INT)
    def checked(self, x, index):
        tf.debugging.assert_non_negative(x, message="x has a negative item")
        tf.print("looking at", index)
        return tf.TensorArray(tf.float32, size=3).unstack(x).read(index)


def test_branches_loops_and_lists(tmp_path):
    module = Recording(Flow(), tmp_path)
    for index in (0, 1, 2, -1):
        module.pick(index, noise(3))
    for n in (1, 6, 27):
        module.positives(n == 6, noise(n))
        module.collatz(n)
        module.triangle(n)
        module.scans(noise(n, 2))
        module.recur(noise(n, 3, 2), noise(3, 2))
        module.collect(n)
        module.prefixes(noise(4, 2), n)
        module.grow(noise(3), n - 1)
    module.checked([1.0, 2.0, 3.0], 2)
    module.replay()
    assert "x has a negative item" in module.failure("checked", [1, -2, 3], 0)
    assert "outside the tensor list" in module.failure("checked", [1, 2, 3], 3)


class Pipelines(tf.Module):
    def __init__(self):
        self.total = tf.Variable(np.zeros(2, np.float32))
        self.gain = tf.Variable(2.0)

    @typed(LONG, LONG, LONG)
    def sum_range(self, start, stop, step):
        return Dataset.range(start, stop, step).reduce(np.int64(0), tf.add)

    @typed(LONG, LONG)
    def stages(self, n, factor):
        numbers = Dataset.range(n).map(lambda x: x * factor, num_parallel_calls=2).cache()
        kept = numbers.filter(lambda x: x % 2 == 0).skip(1).repeat(3).take(7).prefetch(2)
        sums = kept.scan(np.int64(0), lambda total, x: (total + x, total))
        options = tf.data.Options()
        options.deterministic = True
        pairs = Dataset.zip((sums, Dataset.from_tensors(factor).repeat())).with_options(options)

        def step(state, element):
            index, (sums, factors) = element
            return {"n": state["n"] + 1, "s": state["s"] + index * tf.reduce_sum(sums * factors)}

        return pairs.batch(3).enumerate(1).reduce({"n": 0, "s": np.int64(0)}, step)

    @typed(spec(None, 2))
    def accumulate(self, rows):
        seen = tf.TensorArray(tf.float32, size=0, dynamic_size=True, element_shape=[])
        for batch in Dataset.from_tensor_slices(rows).batch(2):
            self.total.assign_add(tf.reduce_sum(batch, 0))
            seen = seen.write(seen.size(), self.total[0])
            if seen.size() >= 3:
                break
        return seen.stack(), self.total + 0

    @typed(spec(None))
    def amplify(self, x):
        self.gain.assign_add(1.0)
        louder = Dataset.from_tensor_slices(x).map(lambda item: item * self.gain).take(3)
        return louder.reduce(0.0, tf.add)

    @typed(spec(None, 2))
    def iterate(self, rows):
        iterator = iter(Dataset.from_tensor_slices(rows).batch(2))
        first = next(iterator)
        rest = tf.zeros(2)
        for batch in iterator:
            rest = 0.5 * rest + tf.reduce_mean(batch, 0)
        return first, rest, iterator.get_next_as_optional().has_value()

    @typed(LONG)
    def gather(self, n):
        return Dataset.range(n).reduce(np.zeros(0, np.int64), lambda xs, x: tf.concat([xs, [x]], 0))

    @typed()
    def draws_differ(self):
        draws = Dataset.range(4).map(lambda _: tf.random.uniform([])).batch(4).get_single_element()
        return tf.reduce_all(draws[1:] != draws[0])

    @typed(LONG)
    def third(self, n):
        iterator = iter(Dataset.range(n).flat_map(Dataset.range))
        next(iterator)
        next(iterator)
        return next(iterator)


def test_datasets(tmp_path):
    module = Recording(Pipelines(), tmp_path)
    for bounds in ((0, 10, 1), (0, 0, 1), (9, -4, -3)):
        module.sum_range(*bounds)
    for n in (1, 3, 9):
        module.stages(n, 3)
        module.accumulate(noise(n, 2))
        module.amplify(noise(n))
        module.iterate(noise(n, 2))
    module.gather(12)
    module.draws_differ()
    module.third(3)
    module.replay()
    assert "step" in module.failure("sum_range", 0, 10, 0)
    assert "end" in module.failure("third", 2)


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda: tf.data.TextLineDataset("a.txt"), ["TextLineDataset", "reads files"]),
        (lambda: tf.data.TFRecordDataset("a"), ["TFRecordDataset", "reads files"]),
        (lambda: Dataset.from_generator(list, tf.int32), ["calls Python"]),
        (lambda: Dataset.range(3).map(lambda x: tf.py_function(abs, [x], tf.int64)), ["PyFunc"]),
        (lambda: Dataset.range(3).shuffle(2), ["ShuffleDataset", "not supported"]),
    ],
)
def test_refused_datasets(tmp_path, make, words):
    count = typed()(lambda: make().reduce(0, lambda total, _: total + 1))
    graph = tmp_path / "graph.pb"
    graph.write_bytes(count.get_concrete_function().graph.as_graph_def().SerializeToString())
    message = refusal(GRAFT, "inspect", graph)
    assert all(word in message for word in words), message
