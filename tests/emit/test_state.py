"""Variables and strings, in executables and in the reference."""

import json

import numpy as np
import pytest
from harness import GRAFT, ROOT, compile_model, refusal, run, write_model

MODEL = ROOT / "tests/emit/stateful.graft"
START = {"count": 10, "left": [1, 2, 3], "right": [0, 0, 0]}
START |= {"names": ["first", ""], "motto": ["same"] * 3}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_model(MODEL, tmp_path_factory.mktemp("stateful") / "program")


@pytest.fixture(params=["compiled", "reference"])
def command(request, program, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [program] if request.param == "compiled" else [GRAFT, "run", MODEL, "--reference"]


def words_for(*calls):
    """Each call is a function's name and its arguments."""
    words = []
    for name, *arguments in calls:
        words += ["--then", "--function", name, json.dumps(arguments)]
    return words[1:]


def replay(command, *calls):
    return [json.loads(line) for line in run(*command, *words_for(*calls)).stdout.split("\n")[:-1]]


def test_variables_carry_over_between_functions(command):
    calls = [("peek",), ("step", [1, 1, 1]), ("step", [0, 0, 5]), ("checked", 500), ("peek",)]
    assert replay(command, *calls) == [
        START,
        {"before": [1, 2, 3], "count": 11},
        {"before": [1, 1, 1], "count": 12},
        112,
        START | {"count": 112, "left": [-2, -4, -11], "right": [1, 1, 1]},
    ]
    rows = [[1, 2, 3, 4], [10, 0, 0, 0]]
    assert replay(command, ("store", 7, rows), ("store", 7, rows[:1])) == [220, 230]


def test_updates_in_place_see_the_old_values(tmp_path):
    model = write_model(
        tmp_path,
        """
        variable a = f32[9, 9] 0
        variable b = f32[9, 9] 1
        variable z = c64[2] [(1, 2), (3, 4)]
        function load(x: f32[9, 9]) { @a = x  return @b }
        function swap() { old = @a  @a = @b  @b = old  @z = mul(@z, @z)  return (@a, @z) }
        function turn() { @a = transpose(@a, permutation=[1, 0])  @b = @a  return @b }
        function product() { old = @a  @a = rem(dot(@a, @b), 7)  @b = add(@b, old)  return old }
        function keep(x: f32[9, 9]) {
          @a = @a  old = @b  @b = x
          return old
          donate x to result
        }
        function loop(n: i32[]) {
          i, @a, @b = while(0, @a, @b) (i, a, b) { yield less(i, n) } (i, a, b) {
            yield add(i, 1), b, rem(add(add(a, b), @a), 5)
          }
          return (@a, @b)
        }
        """,
    )
    x, y = np.random.default_rng(0).integers(5, size=(2, 9, 9)).tolist()
    calls = [("load", x), ("swap",), ("product",), ("loop", 3), ("turn",), ("keep", y)]
    calls += [("product",), ("loop", 0), ("swap",), ("loop", 2)]
    expected = replay([GRAFT, "run", model, "--reference"], *calls)
    assert replay([GRAFT, "run", model], *calls) == expected


def test_a_call_that_is_retried_takes_effect_once(command):
    run(*command, *words_for(("count_up", 3_000_000)), "-o", "out.npz", "--save-state", "state.npz")
    assert np.load("out.npz")["result"][-1] == 3_000_010
    assert np.load("state.npz")["count"] == 11


def test_state_is_saved_and_loaded(command):
    run(*command, *words_for(("step", [4, 5, 6]), ("push", "x" * 5000)), "--save-state", "s.npz")
    saved = dict(np.load("s.npz"))
    assert list(saved) == ["count", "left", "right", "table", "names", "motto/é", "nothing"]
    peek = [*command, "--function", "peek", "--load-state", "s.npz"]
    changes = {"count": 12, "left": [4, 5, 6], "right": [1, 2, 3], "names": ["", "x" * 5000]}
    assert json.loads(run(*peek).stdout) == START | changes
    np.savez("s.npz", **saved | {"left": np.zeros(4)})
    assert "s.npz: left: expected f32[3], got f32[4]" in refusal(*peek)


def test_a_sequence_stops_at_its_first_fault(command):
    done = run(*command, *words_for(("checked", 200), ("checked", 200), ("peek",)), status=1)
    assert done.stdout == "110\n" and "call 2: the count is too large" in done.stderr
    assert "call 2: there is no" in refusal(*command, *words_for(("peek",), ("poke",)), status=2)


def test_string_variables_keep_their_text(command):
    names = [str(i) * (i * 37 % 11) ** 3 for i in range(40)]
    calls = [("set_motto", ["a", "\0", "hello"]), *[("push", name) for name in names], ("peek",)]
    _, *dropped, last = replay(command, *calls)
    assert dropped == ["first", "", *names[:-2]]
    assert (last["names"], last["motto"]) == (names[-2:], ["a", "\0", "hello"])


def test_strings_compare_by_their_bytes(command):
    pool = ["", "a", "a\0", "hello", "hell", "é😀", '"\\\n', "\udcff\udcc3", "same", *"0123456789"]
    a, b = np.random.default_rng(0).integers(len(pool), size=(2, 500)).tolist()
    a, b = [pool[i] for i in a], [pool[i] for i in b]
    assert replay(command, ("compare", a, b), ("compare", [], [])) == [
        {
            "same": [x == y for x, y in zip(a, b, strict=True)],
            "greets": [x == "hello" for x in a],
            "picked": ["same" if x == y else y for x, y in zip(a, b, strict=True)],
        },
        {"same": [], "greets": [], "picked": []},
    ]


def test_strings_pass_through_loops_and_sizes_that_depend_on_data(command):
    words = ["x", "ab", "a", "abc"]
    calls = [("first_words", words, 3), ("last_known", words), ("last_known", ["q"])]
    assert replay(command, *calls) == [words[:3], "a", "none"]


@pytest.mark.parametrize(("kind", "order"), [("S", "C"), ("S", "F"), ("<U", "C"), (">U", "F")])
def test_strings_in_npy_files(program, tmp_path, kind, order):
    words = np.array([["", "a\0b", "é😀"], ["longer", "x", "y"]])
    encoded = np.char.encode(words)
    np.save(tmp_path / "x.npy", (encoded if kind == "S" else words).astype(kind + "9", order=order))
    run(program, "--function", "flip", tmp_path / "x.npy", "-o", tmp_path / "out.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["result"], encoded.T, strict=True)


def test_bad_strings_are_explained(program, tmp_path):
    flip = [program, "--function", "flip"]
    assert "words: expected a string for string[r, c], got 1" in refusal(*flip, "[[[1]]]")
    assert "second half of a surrogate pair" in refusal(*flip, r'[[["\ud83dx"]]]')
    assert "ends with a zero byte" in refusal(*flip, r'[[["a\u0000"]]]', "-o", tmp_path / "o.npz")
    np.save(tmp_path / "x.npy", np.array([[b"a"]], object))
    assert "pickle" in refusal(*flip, tmp_path / "x.npy")


def test_variables_that_no_compiled_function_assigns_are_constants(tmp_path):
    program = compile_model(MODEL, tmp_path / "peek", "--function", "peek")
    assert json.loads(run(program).stdout) == START
    assert "there is no state" in refusal(program, "--save-state", tmp_path / "s.npz", status=2)


def test_a_filled_variable_takes_no_room_and_other_models_carry_no_adapter(tmp_path):
    text = "variable v = f32[1000, 1000] 3 function f(x: f32[]) { @v = add(@v, x) return x }"
    program = compile_model(write_model(tmp_path, text), tmp_path / "big")
    assert program.stat().st_size < 200_000
    assert "variable v: f32[1000, 1000]" in run(program, "--describe").stdout
    plain = write_model(tmp_path, "function f(x: f32[]) { return x }")
    for output in ("plain", "plain.so"):
        symbols = run("nm", compile_model(plain, tmp_path / output)).stdout
        assert "graft_adapter" not in symbols and "graft_variables" not in symbols
    assert "graft_string" not in (tmp_path / "plain.h").read_text()


def test_initial_values_come_from_external_weights(tmp_path):
    flags = ["--function", "step", "--weights", "external"]
    program = compile_model(MODEL, tmp_path / "step", *flags)
    assert replay([program], ("step", [7, 8, 9]), ("step", [0, 0, 0])) == [
        {"before": [1, 2, 3], "count": 11},
        {"before": [7, 8, 9], "count": 12},
    ]
