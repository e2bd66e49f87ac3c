"""Check JSON against the TypedDicts in which the providers' SDKs describe their requests."""

import types
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin

from typing_extensions import get_type_hints, is_typeddict

_hints = cache(get_type_hints)


def misfit(value, shape, place="request") -> str:
    """Where the value breaks the type, or nothing. A key that the type does not name breaks it."""
    origin, arguments = get_origin(shape), get_args(shape)
    if origin in (Union, types.UnionType):
        misfits = [misfit(value, each, place) for each in arguments]
        return max(misfits, key=lambda each: each.count(".")) if all(misfits) else ""
    if is_typeddict(shape) and isinstance(value, dict):
        required = {n for n, hint in _hints(shape, include_extras=True).items() if "Required[" in str(hint)[:30]}
        if wrong := (value.keys() - _hints(shape).keys()) or (required - value.keys()):
            return f"{place} has, or lacks, {sorted(wrong)}"
        return _first(misfit(each, _hints(shape)[name], f"{place}.{name}") for name, each in value.items())
    if origin is Literal:
        fits = value in arguments
    elif origin and issubclass(origin, Mapping):
        fits = isinstance(value, dict)
    elif origin and issubclass(origin, Iterable):
        if isinstance(value, list):
            return _first(misfit(each, arguments[0], f"{place}.{n}") for n, each in enumerate(value))
        fits = False
    else:
        fits = shape is Any or (not is_typeddict(shape) and isinstance(value, origin or shape))
    return "" if fits else f"{place} is {value!r:.40}"


def _first(misfits) -> str:
    return next(filter(None, misfits), "")
