"""Runtime type checks of the arguments of public functions against their annotations."""

import inspect
import numbers
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from itertools import islice
from typing import Any, Union, get_args, get_origin

from asr.errors import InputError

_NUMERIC_BASE_TYPES: dict[Any, Any] = {int: numbers.Integral, float: numbers.Real}  # these include NumPy's scalars


def check_argument_types[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate `function` so that an argument of the wrong type raises an `InputError` that names the parameter."""
    signature = inspect.signature(function)

    @wraps(function)
    def check_and_call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            annotation = function.__annotations__.get(name, object)
            if not _matches_type(value, annotation):
                raise InputError(f"{function.__name__}: {name} must be {_describe_type(annotation)}, got {value!r:.40}")
        return function(*args, **kwargs)

    return check_and_call


def _matches_type(value: Any, annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    type_arguments = get_args(annotation)
    if origin is Union:
        return any(_matches_type(value, member) for member in type_arguments)
    if origin is Any:
        return True
    if origin is bool:
        return not isinstance(value, Iterable)  # the string "no" is truthy
    if not (type_arguments and issubclass(origin, Iterable)):
        return isinstance(value, _NUMERIC_BASE_TYPES.get(origin, origin))
    if issubclass(origin, Mapping):
        return isinstance(value, Mapping) and _first_item_matches(value.values(), type_arguments[1])
    if not isinstance(value, Iterable) or isinstance(value, bytes):
        return False
    # Any collection type is accepted. An iterator's items are not checked, because that would consume one.
    return iter(value) is value or origin is tuple or _first_item_matches(value, type_arguments[0])


def _first_item_matches(items: Iterable, annotation: Any) -> bool:
    return all(_matches_type(item, annotation) for item in islice(items, 1))


def _describe_type(annotation: Any) -> str:
    origin = get_origin(annotation) or annotation
    type_arguments = get_args(annotation)
    if origin is Union:
        return " or ".join(_describe_type(member) for member in type_arguments if member is not type(None))
    is_list = type_arguments and issubclass(origin, Iterable) and not issubclass(origin, Mapping | tuple)
    return f"a list of {_describe_type(type_arguments[0])}" if is_list else origin.__name__
