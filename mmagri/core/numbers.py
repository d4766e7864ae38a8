"""Validate numeric arguments, which may be NumPy scalars, and convert them to built-in types."""

from numbers import Integral, Real

from mmagri.core.errors import ConfigError


def parse_fraction(value: object, name: str) -> float:
    """Return ``value`` as a float, or raise ``ConfigError`` for the argument ``name`` unless it is from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ConfigError(f'{name} must be a number from 0 to 1, got {value!r}.')
    return float(value)


def parse_positive_int(value: object, name: str) -> int:
    """Return ``value`` as an int, or raise ``ConfigError`` for the argument ``name`` unless it is at least 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
        raise ConfigError(f'{name} must be an integer of at least 1, got {value!r}.')
    return int(value)
