"""Convert the values that Python callers pass to those that the command line would produce."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any


def normalize_value(value: Any) -> Any:
    """Convert NumPy values to built-in ones and paths to strings, and expand ``~``, in nested containers too."""
    if isinstance(value, Mapping):
        return {key: normalize_value(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(normalize_value, value))
    if type(value).__module__ == 'numpy' and hasattr(value, 'tolist'):
        # Through text, float32's 0.001 becomes 0.001 and not 0.0010000000474974513.
        return normalize_value((value.astype(str).astype(float) if value.dtype.kind == 'f' else value).tolist())
    if isinstance(value, str | os.PathLike):
        return os.path.expanduser(value)
    return value


def normalize_arguments[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate ``function`` so that it receives each argument through :func:`normalize_value`."""

    @wraps(function)
    def call_normalized(*args: P.args, **kwargs: P.kwargs) -> R:
        return function(*normalize_value(args), **normalize_value(kwargs))

    return call_normalized
