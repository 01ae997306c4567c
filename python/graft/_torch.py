"""Exports a PyTorch module, through ONNX."""

import importlib.util
import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from graft._values import Array, Leaf

Axes = Mapping[str, Mapping[int, str]]


class TorchTrees:
    """ONNX is flat, so the containers, and the values that are not tensors, are kept here."""

    def __init__(self, module: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._module = module
        self._signature = inspect.signature(module.forward)
        self._example, self._structure = self._by_path(args, kwargs)
        self.tensors = {
            path: torch.as_tensor(value)
            for path, value in self._example.items()
            if isinstance(value, torch.Tensor | np.ndarray)
        }
        # One run shows what the module returns.
        self._results, self._result_structure = self._run(list(self.tensors.values()))
        self.result_count = sum(map(torch.is_tensor, self._results))

    def _by_path(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Any]:
        arguments = dict(self._signature.bind(*args, **kwargs).arguments)
        leaves, structure = pytree.tree_flatten_with_path(arguments)
        return {"/".join(map(_key_text, path)): leaf for path, leaf in leaves}, structure

    def _run(self, tensors: Sequence[Any]) -> tuple[list[Any], Any]:
        values = self._example | dict(zip(self.tensors, tensors))
        bound = self._signature.bind_partial()
        bound.arguments.update(pytree.tree_unflatten(list(values.values()), self._structure))
        leaves, structure = pytree.tree_flatten(self._module(*bound.args, **bound.kwargs))
        return leaves, structure

    def run_flat(self, tensors: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(filter(torch.is_tensor, self._run(tensors)[0]))

    def flatten(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], leaves: Sequence[Leaf]
    ) -> list[Any]:
        given = self._by_path(args, kwargs)[0]
        if wrong := sorted(given.keys() ^ self._example.keys()):
            raise TypeError(f"{wrong[0]} is {'unexpected' if wrong[0] in given else 'missing'}")
        for path, value in self._example.items():
            if path not in self.tensors and given[path] != value:
                raise ValueError(f"{path} was compiled as the constant {value!r}")
        return [given[leaf.path] for leaf in leaves]

    def unflatten(self, leaves: list[Array]) -> Any:
        arrays = iter(leaves)
        values = [next(arrays) if torch.is_tensor(old) else old for old in self._results]
        return pytree.tree_unflatten(values, self._result_structure)


def _key_text(key: Any) -> str:
    text = next(str(getattr(key, field)) for field in ("key", "idx", "name") if hasattr(key, field))
    return text.replace("~", "~0").replace("/", "~1")


def _write_onnx(module: Any, trees: TorchTrees, axes: Axes, path: Path) -> None:
    class Flat(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self, *tensors: Any) -> tuple[Any, ...]:
            return trees.run_flat(tensors)

    options: dict[str, Any] = {"dynamo": False, "dynamic_axes": dict(axes)}
    if importlib.util.find_spec("onnxscript"):  # The current exporter needs it.
        shapes = tuple(dict(axes.get(name, {})) for name in trees.tensors)
        options = {"dynamo": True, "verbose": False, "dynamic_shapes": (shapes,) if axes else None}
    torch.onnx.export(
        Flat().eval(),
        tuple(trees.tensors.values()),
        str(path),
        input_names=list(trees.tensors),
        output_names=[f"result/{index}" for index in range(trees.result_count)],
        **options,
    )


def export(
    module: Any, args: Sequence[Any], kwargs: Mapping[str, Any], axes: Axes, folder: Path
) -> tuple[Path, TorchTrees]:
    modes = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            trees = TorchTrees(module.eval(), args, kwargs)
            if unknown := axes.keys() - trees.tensors.keys():
                raise ValueError(f"{min(unknown)} is not one of the inputs {list(trees.tensors)}")
            _write_onnx(module, trees, axes, folder / "model.onnx")
    finally:
        for part, training in modes.items():
            part.training = training
    return folder / "model.onnx", trees
