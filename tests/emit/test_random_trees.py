"""Seeded random trees, through an executable and through a generated header."""

import collections
import json
import random
import re

import jax
import numpy as np
import pytest
from harness import compile_model, run, write_model

KEYS = ["a", "b", "B", "a-b", "a_b", "a_b_2", "a b", "int", "int_", "0", "10", "9", "", "_x", "_X"]
KEYS += ["x/y", "~0", 'q"*/', "größe", "😀", "NULL", "this", "line\nbreak", "??/", "size_t", "\\"]
RESERVED = {"int", "NULL", "this", "size_t"}
Pair = collections.namedtuple("Pair", ["second", "first"])
C_TYPES = {"float32": "float", "int32": "int32_t", "uint8": "uint8_t"}
GRAFT_TYPES = {"float32": "f32", "int32": "i32", "uint8": "u8"}


def random_tree(rng, depth):
    kind = rng.choice(
        ["leaf", "leaf", "none"] + ["tuple", "list", "dict", "dict", "pair", "like"] * depth
    )
    if kind == "leaf":
        return np.zeros(rng.choice([(), (1,), (2, 3)]), rng.choice(list(C_TYPES)))
    if kind == "none":
        return None
    if kind == "pair":
        return Pair(random_tree(rng, depth - 1), random_tree(rng, depth - 1))
    if kind == "like":
        return [random_tree(rng, depth - 1)] * rng.randint(1, 3)
    if kind == "dict":
        return {key: random_tree(rng, depth - 1) for key in rng.sample(KEYS, rng.randint(0, 6))}
    items = [random_tree(rng, depth - 1) for _ in range(rng.randint(0, 3))]
    return tuple(items) if kind == "tuple" else items


def numbered_tree(seed):
    """Each leaf holds its place in JAX's order."""
    leaves, structure = jax.tree.flatten(random_tree(random.Random(seed), 3))
    return structure.unflatten([np.full_like(leaf, i % 256) for i, leaf in enumerate(leaves)])


TREES = [numbered_tree(seed) for seed in range(40)]


def graft_type(tree):
    if tree is None:
        return "none"
    if isinstance(tree, np.ndarray):
        return f"{GRAFT_TYPES[tree.dtype.name]}{list(tree.shape)}"
    if isinstance(tree, Pair):
        return f"named Pair(second: {graft_type(tree.second)}, first: {graft_type(tree.first)})"
    if isinstance(tree, dict):
        fields = (f"{json.dumps(k, ensure_ascii=False)}: {graft_type(v)}" for k, v in tree.items())
        return "{" + ", ".join(fields) + "}"
    items = "".join(graft_type(item) + ", " for item in tree)
    return f"({items})" if isinstance(tree, tuple) else f"[{items}]"


def as_json(tree, rng):
    if isinstance(tree, Pair):
        tree = tree._asdict()
    if isinstance(tree, dict):
        return {key: as_json(tree[key], rng) for key in rng.sample(list(tree), len(tree))}
    if isinstance(tree, list | tuple):
        return [as_json(item, rng) for item in tree]
    return None if tree is None else tree.tolist()


def leaf_paths(tree, root):
    def step(entry):
        key = next(getattr(entry, name) for name in ("key", "name", "idx") if hasattr(entry, name))
        return str(key).replace("~", "~0").replace("/", "~1")

    return ["/".join([root, *map(step, path)]) for path, _ in jax.tree.flatten_with_path(tree)[0]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    functions = (
        f"function echo{i}(t: {graft_type(tree)}) {{ return {{out: t}} }}\n"
        for i, tree in enumerate(TREES)
    )
    return write_model(tmp_path_factory.mktemp("trees"), "".join(functions))


def test_trees_round_trip_in_the_leaf_order_of_jax(model, tmp_path):
    program = compile_model(model, tmp_path / "echo")
    for i, tree in enumerate(TREES):
        command = [program, "--function", f"echo{i}"]
        value = as_json(tree, random.Random(i))
        printed = run(*command, "-", input=json.dumps([value])).stdout
        assert json.loads(printed) == {"out": value}

        leaves = jax.tree.leaves(tree)
        np.savez(tmp_path / "in.npz", **dict(reversed(list(zip(leaf_paths(tree, "t"), leaves)))))
        run(*command, tmp_path / "in.npz", "-o", tmp_path / "out.npz")
        with np.load(tmp_path / "out.npz") as result:
            assert result.files == leaf_paths(tree, "result/out")
            for name, leaf in zip(result.files, leaves):
                np.testing.assert_array_equal(result[name], leaf, strict=True)


def member_names(keys):
    """The rule in docs/c-interface.md."""

    def spell(key):
        plain = re.fullmatch(r"([A-Za-z]|_[a-z0-9])[A-Za-z0-9_]*", key) and "__" not in key
        word = key if plain else "_".join(re.findall("[A-Za-z0-9]+", key)) or "key"
        return "_" + word if word[0].isdigit() else word + "_" if word in RESERVED else word

    names = {key: key for key in keys if spell(key) == key}
    for key in (key for key in keys if key not in names):
        choices = [spell(key)] + [f"{spell(key).rstrip('_')}_{n}" for n in range(2, 99)]
        names[key] = next(name for name in choices if name not in names.values())
    return names


def members(tree, prefix):
    """The C expression for each leaf, in leaf order."""
    if isinstance(tree, np.ndarray):
        return [prefix]
    if isinstance(tree, Pair):
        children = [(f".{name}", child) for name, child in tree._asdict().items()]
    elif isinstance(tree, dict):
        names = member_names(sorted(tree))
        children = [(f".{names[key]}", tree[key]) for key in sorted(tree)]
    else:
        kinds = {
            (jax.tree.structure(item), *(leaf.dtype for leaf in jax.tree.leaves(item)))
            for item in tree or []
        }
        children = [
            (f"[{i}]" if len(kinds) == 1 else f"._{i}", item) for i, item in enumerate(tree or [])
        ]
    return [member for step, child in children for member in members(child, prefix + step)]


def c_check(index, tree):
    name = f"trees_echo{index}"
    setup, checks = [], []
    for i, (leaf, member) in enumerate(zip(jax.tree.leaves(tree), members(tree, ""), strict=True)):
        setup.append(
            f"static {C_TYPES[leaf.dtype.name]} in{i}[6] = {{{i % 256}}}, out{i}[6] = {{99}};"
        )
        setup.append(f"args.t{member} = in{i}; results.out{member} = out{i};")
        checks.append(f"if (out{i}[0] != {i % 256}) return {index + 1};")
    return "\n".join(
        [
            f"{{ static {name}_args args; static {name}_results results;",
            *setup,
            f"if ({name}(&context, &args, &results) != GRAFT_OK) return 100;",
            *checks,
            "}",
        ]
    )


def test_headers_mirror_the_trees_in_c_and_cpp(model, tmp_path):
    library = compile_model(model, tmp_path / "libtrees.a")
    source = tmp_path / "main.c"
    source.write_text(
        '#include "libtrees.h"\n'
        "static char workspace[1 << 20]; static graft_context context;\n"
        "int main(void) {\n"
        "context.workspace = workspace; context.workspace_size = sizeof workspace;\n"
        + "\n".join(c_check(i, tree) for i, tree in enumerate(TREES))
        + "\nreturn 0; }\n"
    )
    strict = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("c++", "-std=c++11", *strict, "-fsyntax-only", "-x", "c++", source)
    run("cc", "-std=c99", *strict, source, library, "-lm", "-o", tmp_path / "main")
    run(tmp_path / "main")
