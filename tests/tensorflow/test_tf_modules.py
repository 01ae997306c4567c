"""Trees, variables and strings of SavedModels."""

import collections
import json

import numpy as np
import tensorflow as tf
from harness import GRAFT, refusal, run
from tf_recording import BOOL, FLOAT, INT, Recording, noise, spec, typed

Pair = collections.namedtuple("Pair", ["second", "first"])


class Trees(tf.Module):
    offset = tf.constant(noise(200))

    @typed()
    def constants(self):
        return {"p": (1, [2.5, None]), "empty": ([], {}, ()), "named": Pair(True, "text")}

    @typed()
    def nothing(self):
        pass

    @typed({"z": FLOAT, "a/b": [spec(2), Pair(INT, FLOAT)]}, spec(None))
    def rearrange(self, tree, unused):
        row, pair = tree["a/b"]
        return [pair, {"sum": row + tree["z"] + self.offset[7]}]

    @typed(spec(None, dtype=tf.string), spec(dtype=tf.string))
    def words(self, many, one):
        found = tf.equal(many, one)
        return tf.concat([tf.where(found, "✓", many)[::-1], [one]], 0), found


def test_trees_and_strings(tmp_path):
    module = Recording(Trees(), tmp_path)
    module.constants()
    module.nothing()
    module.rearrange({"z": 1.5, "a/b": [noise(2), Pair(3, 4.0)]}, noise(5))
    module.words(["a", "grüß", ""], "grüß")
    module.replay()


class Account(tf.Module):
    def __init__(self):
        self.total = tf.Variable(noise(3))
        self.steps = tf.Variable(10)
        self.table = tf.Variable(noise(4, 2))
        self.rate = tf.Variable(0.5)
        self.label = tf.Variable("start")
        self.generator = tf.random.Generator.from_seed(3)

    @typed()
    def read(self):
        return {"total": self.total + 0, "steps": self.steps + 0, "table": self.table + 0}

    @typed(spec(3))
    def deposit(self, amount):
        before = self.total + 0
        self.total.assign_add(amount * self.rate)
        self.steps.assign_sub(1)
        return before, self.total + 0

    @typed(BOOL)
    def reset_if(self, wanted):
        if wanted:
            self.total.assign(tf.zeros(3))
        elif self.steps > 8:
            self.steps.assign(0)

    @typed(INT)
    def climb(self, limit):
        while self.steps.assign_add(1) < limit:
            if self.steps % 2 == 0:
                self.total.assign(self.total * 0.5 + 1)
        return self.steps + 0

    @typed(spec(None, dtype=tf.int32), spec(None, 2))
    def scatter(self, rows, values):
        self.table.scatter_add(tf.IndexedSlices(values, rows))
        self.table.scatter_sub(tf.IndexedSlices(1.0, rows[:1]))
        self.table.scatter_nd_update([[0, 1]], [9.0])
        self.table[1:3, 0].assign(values[0])
        return tf.gather(self.table, rows)

    @typed(spec(dtype=tf.string))
    def relabel(self, label):
        old = tf.identity(self.label)
        self.label.assign(label)
        return old

    @typed()
    def draw(self):
        return self.generator.uniform([3])


def test_variables_carry_over(tmp_path):
    module = Recording(Account(), tmp_path)
    for wanted in (False, True, False):
        module.deposit(noise(3))
        module.reset_if(wanted)
        module.climb(9)
        module.scatter([3, 1, 3], noise(3, 2))
        module.relabel(f"label {wanted}")
        module.draw()
        module.read()
    module.replay()
    assert "outside the variable" in module.failure("scatter", [4], noise(1, 2))

    state = tmp_path / "state.npz"
    run(module.program, "--function", "draw", "[]", "--save-state", state)
    assert {"total", "steps", "label"} < set(np.load(state)) and "rate" not in np.load(state)


class Learner(tf.Module):
    def __init__(self):
        self.w = tf.Variable(noise(2, 2))
        self.optimizer = tf.keras.optimizers.Adam(0.1)
        self.optimizer.build([self.w])
        self.tracked = [variable.value for variable in self.optimizer.variables]

    @typed(spec(3, 2), INT)
    def train(self, x, depth):
        with tf.GradientTape() as tape:
            for _ in tf.range(depth):
                x = tf.tanh(x @ self.w)
            loss = tf.reduce_sum(x * x) if depth > 1 else tf.reduce_sum(tf.exp(x) * x)
        self.optimizer.apply_gradients([(tape.gradient(loss, self.w), self.w)])
        return loss


def test_gradients_of_loops_and_branches(tmp_path):
    module = Recording(Learner(), tmp_path, signatures={})
    for depth in (1, 3, 11, 1):
        module.train(noise(3, 2), depth)
    module.replay()


def test_lookup_tables_and_wrapping_signatures(tmp_path):
    module = tf.Module()
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "bc", ""], [3.5, 1.0, 2.0])
    module.table = tf.lookup.StaticHashTable(pairs, -1.0)
    module.price = typed(spec(None, dtype=tf.string), spec(None))(
        lambda words, counts: (module.table.lookup(words) * counts, module.table.size())
    )
    recording = Recording(module, tmp_path, signatures=module.price)
    recording.price(["bc", "zz", "", "a"], noise(4))
    recording.replay()
    listed = run(GRAFT, "inspect", recording.model, "--dim", "words_dim0=7").stdout
    assert listed.count("words: string[7]") == listed.count("counts: f32[counts_dim0]") == 2


def test_which_functions_are_exported(tmp_path):
    module = tf.Module()
    module.untraced = tf.function(lambda x: x)
    module.scale = tf.function(lambda x, factor, *, z, a: x * factor + z - 2 * a)
    module.scale(tf.ones(2), 3, z=tf.ones([]), a=tf.ones([]))
    module.scale(tf.ones([], tf.int32), 5, z=tf.constant(1), a=tf.constant(1))
    module.part = tf.Module()
    module.part.negate = typed(tf.TensorSpec(None))(lambda x: -x)
    module.ragged = typed(tf.RaggedTensorSpec([None, None]))(lambda x: x.values)
    model = tmp_path / "model"
    tf.saved_model.save(module, model, signatures={"serve": typed(FLOAT)(lambda v: {"w": v + 1})})

    def call(name, *words):
        return json.loads(
            run(GRAFT, "run", model, "--reference", "--function", name, *words).stdout
        )

    traces = {"scale": '{"x": [1, 2], "z": 10, "a": 1}', "scale_1": '{"x": 2, "z": 10, "a": 1}'}
    assert [call(*each) for each in traces.items()] == [[11, 14], 18]
    assert call("serve", '{"v": 1}') == {"w": 2}
    assert call("part.negate", "--shape", "x=1x2", "[[[1, 2]]]") == [[-1, -2]]
    assert "--shape" in refusal(GRAFT, "inspect", model)
    assert "never traced" in refusal(GRAFT, "inspect", model, "--function", "untraced")
    assert "RaggedTensorSpec" in refusal(GRAFT, "inspect", model, "--function", "ragged")
    assert "part.negate" in refusal(GRAFT, "inspect", model, "--function", "other")
    listed = run(GRAFT, "inspect", model, "--shape", "x=2", "--function", "part.negate").stdout
    assert "part.negate" in listed and "scale" not in listed
