"""Compiles models with Graft, and calls them with trees of NumPy arrays."""

from typing import TYPE_CHECKING, Any

from graft._command import prefix

if TYPE_CHECKING:
    from graft._compile import compile
    from graft._model import Function, GraftError, Leaf, Model, load

__all__ = ["Function", "GraftError", "Leaf", "Model", "compile", "load", "prefix"]


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # The `graft` command starts from this package, and should not wait for NumPy.
        if name not in __all__:
            raise AttributeError(f"module 'graft' has no attribute {name!r}")
        from graft import _compile, _model

        return getattr(_compile if name == "compile" else _model, name)
