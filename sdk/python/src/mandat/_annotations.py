"""Finds, when a tool is defined, the parameters that no call could have checked."""

import enum
import inspect
import types
import typing
from collections.abc import Callable, Collection
from typing import Annotated, Any, Union

from ._arguments import HINT, TYPES, defaults_of, is_record, plain
from ._errors import Refused


def check_parameters(function: Callable[..., Any], tool: str, unchecked: Collection[str]) -> None:
    hints = _hints(function)
    for name, parameter in inspect.signature(function).parameters.items():
        if not (name in unchecked or _may_be_left_out(parameter) or _may_be_json(hints.get(name, Any), ())):
            raise TypeError(
                f"the parameter {name!r} of {tool} cannot be checked: {HINT}. "
                f"If a framework fills it in, pass unchecked=[{name!r}]"
            )


def _may_be_left_out(parameter: inspect.Parameter) -> bool:
    try:
        plain(parameter.default)
    except Refused:
        return parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    return True


def _hints(annotated: Any) -> dict[str, Any]:
    try:
        return typing.get_type_hints(annotated)
    except Exception:  # an annotation may be any text, or name what is not defined yet; each call is still checked
        return {}


def _may_be_json(hint: Any, enclosing: tuple[type, ...]) -> bool:
    kind, inner = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind in (Union, types.UnionType):
        return any(_may_be_json(choice, enclosing) for choice in inner)
    if kind in (Any, Annotated) or not isinstance(kind, type) or kind in enclosing:
        return True
    if is_record(kind):
        optional = {name for name, default in defaults_of(kind).items() if default is None}
        fields = getattr(kind, "model_fields", None) or getattr(kind, "__dataclass_fields__", {})
        hints = _hints(kind)
        return all(_may_be_json(hints.get(name, Any), (*enclosing, kind)) for name in fields.keys() - optional)
    # These describe values of other types.
    if issubclass(kind, enum.Enum | dict) or getattr(kind, "_is_protocol", False) or _is_pydantic_type(kind):
        return True
    # Where a subclass is annotated, a call may still pass the plain value.
    related = issubclass(kind, TYPES) or any(issubclass(known, kind) for known in TYPES)
    return related and all(_may_be_json(item, enclosing) for item in inner)


def _is_pydantic_type(kind: type) -> bool:
    return hasattr(kind, "__get_pydantic_core_schema__") and not hasattr(kind, "get_secret_value")
