"""Between Python's trees and arrays, and the runtime's descriptors and tensors."""

import ctypes
import keyword
import math
import sys
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from graft import _runtime
from graft._runtime import Kind

Array = NDArray[Any]


@dataclass(frozen=True)
class Leaf:
    """One tensor of a signature. In `shape`, a name is a dimension that the call chooses, and
    None is a size that follows from those or from data. Strings have the dtype `object`."""

    path: str
    dtype: np.dtype[Any]
    shape: tuple[int | str | None, ...]


def read_leaves(tree: _runtime.Tree, dim_names: Any = ()) -> list[Leaf]:
    def size(extent: int) -> int | str | None:
        if extent > -3:
            return extent if extent >= 0 else None
        return str(dim_names[-3 - extent].decode())

    return [
        Leaf(leaf.path.decode(), _dtype(leaf.dtype), tuple(map(size, leaf.shape[: leaf.rank])))
        for leaf in tree.leaves[: tree.leaf_count]
    ]


def _dtype(code: int) -> np.dtype[Any]:
    name = _runtime.DTYPES[code]
    return np.dtype(getattr(ml_dtypes, name, name))


class Structure:
    """A tree's containers, without its leaves."""

    def __init__(self, node: _runtime.Node) -> None:
        children = node.children[: node.child_count]
        self.kind = Kind(node.kind)
        self.children = [Structure(child) for child in children]
        self.keys = [
            str(index) if child.key is None else child.key.decode()
            for index, child in enumerate(children)
        ]
        self.type: Any = None
        if self.kind == Kind.NAMED_TUPLE and all(map(_is_field, self.keys)):
            name = (node.type_name or b"").decode().rpartition(".")[2]
            self.type = namedtuple(name if _is_field(name) else "Result", self.keys)  # type: ignore[misc]

    def flatten(self, value: Any, path: str) -> Iterator[Any]:
        if self.kind == Kind.LEAF:
            yield value
        elif self.kind == Kind.NONE:
            if value is not None:
                raise TypeError(f"{path}: expected None, got {type(value).__name__}")
        else:
            for key, child, item in zip(self.keys, self.children, self._items(value, path)):
                yield from child.flatten(item, f"{path}/{key}" if path else key)

    def _items(self, value: Any, path: str) -> Sequence[Any]:
        has_keys = self.kind in (Kind.DICT, Kind.NAMED_TUPLE)
        if has_keys and hasattr(value, "_asdict"):
            value = value._asdict()
        if has_keys and isinstance(value, Mapping):
            given = {str(key): item for key, item in value.items()}
            if wrong := sorted(given.keys() ^ set(self.keys)):
                fault = "unexpected" if wrong[0] in given else "missing"
                raise TypeError(
                    f"{path or 'arguments'}: {fault} key {wrong[0]!r}; the keys are {self.keys}"
                )
            return [given[key] for key in self.keys]
        if self.kind != Kind.DICT and isinstance(value, tuple | list):
            if len(value) != len(self.keys):
                raise TypeError(f"{path}: expected {len(self.keys)} items, got {len(value)}")
            return value
        if self.kind == Kind.NAMED_TUPLE and all(hasattr(value, key) for key in self.keys):
            return [getattr(value, key) for key in self.keys]
        expected = self.kind.name.lower().replace("_", " ")
        raise TypeError(f"{path}: expected a {expected}, got {type(value).__name__}")

    def unflatten(self, leaves: Iterator[Array]) -> Any:
        if self.kind in (Kind.LEAF, Kind.NONE):
            return next(leaves) if self.kind == Kind.LEAF else None
        items = [child.unflatten(leaves) for child in self.children]
        if self.kind in (Kind.TUPLE, Kind.LIST):
            return tuple(items) if self.kind == Kind.TUPLE else items
        return self.type(*items) if self.type else dict(zip(self.keys, items))


def _is_field(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name) and not name.startswith("_")


def _class_of(dtype: np.dtype[Any]) -> str:
    return next((c for c in ["bool", "int", "float", "complex"] if c in dtype.name), "other")


def _as_array(value: Any) -> Array:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        if value.dtype == torch.bfloat16:
            return np.asarray(value.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
        value = value.numpy()
    return np.asarray(value)


def _converted(value: Any, leaf: Leaf) -> Array:
    """Numbers keep their class, but for Python's own, which may also move up one."""
    try:
        array = _as_array(value)
    except ValueError as error:
        raise TypeError(f"{leaf.path}: {error}") from None
    if array.dtype != leaf.dtype:
        given, wanted = _class_of(array.dtype), _class_of(leaf.dtype)
        is_plain = not hasattr(value, "dtype")
        if is_plain and wanted == "int" and given in ("float", "other"):
            # NumPy has no one type for a list with integers on both sides of 2**63.
            exact = np.asarray(value, object)
            if all(isinstance(item, int) for item in exact.flat):
                array, given = exact, "int"
        widens = (given, wanted) in [("int", "float"), ("int", "complex"), ("float", "complex")]
        if given != wanted and not (is_plain and (widens or array.size == 0)):
            raise TypeError(f"{leaf.path}: expected {leaf.dtype}, got {array.dtype}")
        if wanted == "int" and array.size > 0:
            limits = ml_dtypes.iinfo(leaf.dtype)
            for extreme in (int(array.min()), int(array.max())):
                if not limits.min <= extreme <= limits.max:
                    raise ValueError(f"{leaf.path}: {extreme} does not fit in {leaf.dtype}")
    return np.require(array, leaf.dtype, ["C", "A"])


def _address_of(text: bytes) -> int:
    return ctypes.cast(ctypes.c_char_p(text), ctypes.c_void_p).value or 0


class Buffer:
    """A leaf's value as the runtime reads it. `address` is valid while this lives."""

    def __init__(self, value: Any, leaf: Leaf) -> None:
        if not leaf.dtype.hasobject:
            self._array = _converted(value, leaf)
            self.shape = self._array.shape
        else:
            strings = np.asarray(value, object)
            self._bytes = [s.encode() if isinstance(s, str) else s for s in strings.flat]
            if not all(isinstance(s, bytes) for s in self._bytes):
                raise TypeError(f"{leaf.path}: expected str or bytes")
            pairs = [(_address_of(s), len(s)) for s in self._bytes]
            self._array = np.array(pairs, np.uintp)
            self.shape = strings.shape
        self.address, self.size = self._array.ctypes.data, self._array.nbytes


def byte_size(dtype: np.dtype[Any], shape: Sequence[int]) -> int:
    item = ctypes.sizeof(_runtime.String) if dtype.hasobject else dtype.itemsize
    return item * math.prod(shape)


def copy_out(address: int, dtype: np.dtype[Any], shape: Sequence[int]) -> Array:
    array = np.empty(shape, dtype)
    if array.size > 0 and dtype.hasobject:
        strings = (_runtime.String * array.size).from_address(address)
        for index, string in enumerate(strings):
            array.flat[index] = ctypes.string_at(string.data, string.size)
    elif array.size > 0:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)
    return array
