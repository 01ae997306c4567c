"""`graft check` on a mismatch, `graft inspect --svg`, and depfiles."""

import itertools
import json
import os
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import DEMO, GRAFT, refusal, run, write_model

SVG = "{http://www.w3.org/2000/svg}"

# Only the product is inexact: its terms are huge, and all but cancel.
ONE_INEXACT_STEP = """
private function project(x: f32[8, 64], w: f32[64, 64]) {
  x = concat(add(x, 1e5), sub(1e5, x), axis=1)
  w = concat(w, neg(w), axis=0)
  origin "the projection"
  return dot(x, w)
}
function f(x: f32[8, 64], w: f32[64, 64]) {
  origin "before"
  peak = reduce(abs(x), axes=[0], with=max)
  x = min(x, peak)
  y = call(x, w, callee=project)
  origin "after"
  y = neg(reduce(y, axes=[0], with=max))
  return {good: peak, bad: reduce(add(y, peak), with=min)}
}
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_check_names_the_first_kernel_that_diverges(tmp_path):
    model = write_model(tmp_path, ONE_INEXACT_STEP)
    command = [GRAFT, "check", model]
    run(*command, "--tolerance=1")
    printed = run(*command, status=1).stdout
    assert "DIFFERS result/bad" in printed and "ok      result/good" in printed
    assert "first op: the projection, which gives f32[8, 64]" in printed
    kernel, place = map(int, re.search(r"first kernel: #(\d+), call (\d+)", printed).groups())
    report = json.loads(run(GRAFT, "inspect", model, "--json").stdout)
    call = report["functions"][0]["kernel_calls"][place - 1]
    assert call["kernel"] == kernel and "the projection" in call["origins"]
    assert "first" not in run(*command, "--no-search", status=1).stdout


def test_check_says_when_only_the_expected_file_differs(tmp_path):
    model = write_model(tmp_path, "function f(x: i32[n]) { return mul(neg(x), x) }")
    np.savez("wrong.npz", np.int32([4]))
    printed = run(GRAFT, "check", model, "[[2]]", "--expect=wrong.npz", status=1).stdout
    assert "at [0]: -4, expected 4" in printed and "the two agree" in printed


COUNTER = """
variable count = i32[] 5
function bump(by: i32[]) { @count = add(@count, by) return @count }
function peek(name: string[]) { return (name, @count) }
"""


def test_variables_are_shown_checked_and_carried_between_calls(tmp_path):
    model = write_model(tmp_path, COUNTER)
    report = json.loads(run(GRAFT, "inspect", model, "--json", "--svg=picture.svg").stdout)
    assert report["variables"] == [{"name": "count", "dtype": "i32", "shape": []}]
    assert [f["assigns"] for f in report["functions"]] == [["count"], []]
    assert "variable count: i32[]" in run(GRAFT, "inspect", model).stdout
    assert run(GRAFT, "check", model).stdout.count("  ok ") == 3
    np.savez("wrong.npz", np.bytes_("b"), np.int32(5))
    command = [GRAFT, "check", model, "--function=peek", '["a"]', "--expect=wrong.npz"]
    assert '"a", expected "b"' in run(*command, status=1).stdout
    calls = ["--function=peek", '["a"]', "--then", "--function=bump", "[2]", "--then", "[3]"]
    assert run(GRAFT, "run", model, *calls).stdout == '["a", 5]\n7\n10\n'


def draw(model, *flags):
    run(GRAFT, "inspect", model, "--svg", "picture.svg", *flags)
    root = ElementTree.parse("picture.svg").getroot()
    return root, [(group[0].text, group[1].attrib) for group in root.iter(SVG + "g")]


@pytest.mark.parametrize("flags", [[], ["--dim=n=100"]])
def test_the_picture_has_each_call_and_no_two_buffers_overlap(flags):
    model = DEMO / "digits.graft"
    root, shapes = draw(model, *flags)
    [function] = json.loads(run(GRAFT, "inspect", model, "--json", *flags).stdout)["functions"]
    calls = [title.split()[:2] for title, _ in shapes if title.startswith("#")]
    assert calls == [[f"#{call['kernel']}", call["kind"]] for call in function["kernel_calls"]]
    assert "dot" in function["kernel_calls"][0]["origins"]
    assert len(list(root.iter(SVG + "path"))) > len(calls)

    buffers = [box for title, box in shapes if re.match(r"\w+\[", title)]
    assert len(buffers) >= 3
    for a, b in itertools.combinations(buffers, 2):
        assert any(
            float(first[start]) + float(first[size]) <= float(second[start]) + 1
            for first, second in [(a, b), (b, a)]
            for start, size in [("x", "width"), ("y", "height")]
        )


def test_names_in_the_picture_stay_text(tmp_path):
    name = "</text><script>&'" + "é" * 90
    body = f'origin "{name}\\001\\377" return exp(x."{name}")'
    root, shapes = draw(
        write_model(tmp_path, f'function "<f>"(x: {{"{name}": f32[2]}}) {{ {body} }}')
    )
    tags = {element.tag.removeprefix(SVG) for element in root.iter()}
    assert tags == {"svg", "style", "rect", "text", "g", "title", "path"}
    assert any(name in title for title, _ in shapes)


def test_a_depfile_lists_the_model_and_bound_files(tmp_path):
    write_model(tmp_path, "function f(x: f32[], y: f32[]) { return add(x, y) }", "a $b.graft")
    np.save("y#=1.npy", np.float32(1))
    command = [GRAFT, "compile", "a $b.graft", "--bind", "y=y#=1.npy"]
    run(*command, "-o", "f.o", "--depfile", "f.d")
    rule = (tmp_path / "f.d").read_text().replace(f"\\\n  {tmp_path}/", "")
    assert rule == "f.o: a\\ $$b.graft y\\#=1.npy\n"
    assert "would replace the model's data" in refusal(*command, "-o", "y#=1.npy")
    assert "would replace an output" in refusal(*command, "-o", "f.o", "--depfile", "f.h")
    os.rename("a $b.graft", "a;b.graft")
    assert "cannot name" in refusal(GRAFT, "compile", "a;b.graft", "-o", "g", "--depfile", "g.d")
    assert not os.path.exists("g")
