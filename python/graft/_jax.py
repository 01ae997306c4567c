"""Exports a JAX function."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from graft._values import Array, Leaf


class JaxTrees:
    def __init__(self, exported: jax.export.Exported) -> None:
        self._arguments: Any = exported.in_tree
        self._result: Any = exported.out_tree

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Sequence[Leaf]
    ) -> list[Any] | None:
        values, structure = jax.tree.flatten((tuple(args), dict(kwargs)))
        if structure != self._arguments or len(values) != len(leaves):
            return None
        return [jax.random.key_data(value) if _is_key(value) else value for value in values]

    def unflatten(self, leaves: list[Array]) -> Any:
        return self._result.unflatten(leaves)


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.numpy.issubdtype(value.dtype, jax.dtypes.prng_key)


def export(
    function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], folder: Path
) -> tuple[Path, JaxTrees]:
    exported = function
    if not isinstance(function, jax.export.Exported):
        jitted = jax.jit(function, keep_unused=True)
        exported = jax.export.export(jitted, platforms=["cpu"])(*args, **kwargs)
    try:
        path, contents = folder / "model.jaxexport", bytes(exported.serialize())
    except (ImportError, TypeError, ValueError):
        # Serializing needs flatbuffers, and containers whose types are registered. Text does not.
        path, contents = folder / "model.mlir", exported.mlir_module().encode()
    path.write_bytes(contents)
    return path, JaxTrees(exported)
