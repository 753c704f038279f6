"""A call's arguments as JSON, such that the value judged is the value used."""

import copy
import dataclasses
import enum
import ipaddress
import json
import math
import pathlib
import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from ._errors import Refused

_MAX_DEPTH = 64  # the authority's limit
_SURROGATE = re.compile("[\ud800-\udfff]")

# Types count exactly, since a subclass could behave as another value than the one judged.
_SCALARS = (type(None), bool, int, float, str, Decimal)
_LISTS = (list, tuple, set, frozenset)
_TIMES = (date, datetime, time)
_TEXTS = (
    *(pathlib.PosixPath, pathlib.WindowsPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
    *(UUID, ipaddress.IPv4Address, ipaddress.IPv6Address),
)
TYPES = (*_SCALARS, *_LISTS, *_TIMES, *_TEXTS, timedelta, dict)
HINT = "a guarded tool takes JSON's types, enums, paths, dates, UUIDs, decimals, dataclasses and Pydantic models"


def snapshot(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Copy arguments, so that nobody else can change them after the check."""
    plain(dict(arguments))  # what cannot be checked is not worth copying
    return copy.deepcopy(dict(arguments))


def plain(value: Any, where: str = "", depth: int = 1) -> Any:
    """Return what a grant sees of a value: JSON's types, and decimals."""
    kind = type(value)
    if depth > _MAX_DEPTH:
        problem = f"is nested more than {_MAX_DEPTH} levels deep"
    elif (kind is float and not math.isfinite(value)) or (kind is Decimal and not value.is_finite()):
        problem = "is not a finite number"
    elif kind is str and _SURROGATE.search(value):
        problem = "is not valid Unicode"
    elif kind in _SCALARS:
        return value
    elif kind in _LISTS:
        items = [plain(item, where, depth + 1) for item in value]
        return items if kind in (list, tuple) else sorted(items, key=to_json)
    elif kind is dict:
        named = _by_name(value, where)
        if len(named) == len(value):
            return {name: plain(value[key], where or name, depth + 1) for name, key in named.items()}
        problem = "has a key that is neither text nor a whole number, or two that read alike"
    elif (simpler := _simpler(value)) is not value:
        return plain(simpler, where, depth)
    else:
        problem = f"holds a {kind.__name__}"
    raise Refused("argument", f"the argument {where!r} {problem}, so it cannot be checked", HINT)


def _by_name(members: dict[Any, Any], where: str = "") -> dict[str, Any]:
    """Return the keys that JSON can write, by their text. A validator makes numbers and enums of a model's keys."""
    return {str(name): key for key in members if type(name := plain(key, where)) in (str, int)}


def _simpler(value: Any) -> Any:
    kind = type(value)
    if isinstance(value, enum.Enum):
        return value.value
    if kind in _TIMES:
        return value.isoformat()
    if kind is timedelta:
        return value.total_seconds()
    if _is_text(kind):
        return str(value)
    if not is_record(kind):
        return value
    # A model's own serialiser may hide or mask a field, so the fields are read directly.
    fields = stated(fields_of(value), defaults_of(kind))
    return fields.get("root") if getattr(kind, "__pydantic_root_model__", False) else fields


def _is_text(kind: type) -> bool:
    return kind in _TEXTS or kind.__module__ == "pydantic.networks"


def is_record(kind: type) -> bool:
    """Tell a dataclass or a Pydantic model."""
    return dataclasses.is_dataclass(kind) or hasattr(kind, "__pydantic_fields_set__")


def fields_of(record: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return {**(record.model_extra or {}), **{name: getattr(record, name) for name in type(record).model_fields}}


def defaults_of(kind: Any) -> dict[str, Any]:
    """Return a record's fixed defaults. One from a factory has no value until it is used."""
    if dataclasses.is_dataclass(kind):
        return {f.name: f.default for f in dataclasses.fields(kind) if f.default is not dataclasses.MISSING}
    return {name: f.default for name, f in kind.model_fields.items() if not (f.is_required() or f.default_factory)}


def stated(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Drop each None that is the default too, which is Python's way to leave an argument out."""
    return {k: v for k, v in values.items() if v is not None or k not in defaults or defaults[k] is not None}


def to_json(value: Any) -> str:
    """Write a plain value. The json module would round a decimal."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{to_json(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(to_json, value)) + "]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def same(one: Any, other: Any) -> bool:
    """Tell whether two values read alike as JSON."""
    return to_json(json.loads(to_json(plain(one)))) == to_json(json.loads(to_json(plain(other))))


def retyped(asked: Mapping[str, Any], allowed: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments that policy allows, each in the type that was asked with."""
    typed = {}
    for name, value in allowed.items():
        try:
            typed[name] = _retyped(asked.get(name), value)
        except (ArithmeticError, AttributeError, TypeError, ValueError):
            raise misfit(name) from None
        if json.loads(to_json(plain(typed[name]))) != value:
            raise misfit(name)
    return typed


def _retyped(like: Any, value: Any) -> Any:
    kind = type(like)
    if same(like, value):
        return like
    if value is None:
        return None
    if kind is dict and isinstance(value, dict):
        keys = {name: name for name in value} | _by_name(like)
        return {keys[name]: _retyped(like.get(keys[name]), member) for name, member in value.items()}
    if kind in _LISTS and isinstance(value, list):
        likes = [*like, *[next(iter(like), None)] * len(value)]
        return kind(map(_retyped, likes, value))
    if is_record(kind):
        record, fields = copy.copy(like), fields_of(like)
        for name in fields:
            object.__setattr__(record, name, _retyped(fields[name], value.get(name)))  # it may be frozen
        return record
    if kind in _TIMES:
        return kind.fromisoformat(value)
    if kind is timedelta:
        return timedelta(seconds=value)
    if kind is Decimal:
        return Decimal(str(value))
    return kind(value) if _is_text(kind) or isinstance(like, enum.Enum) else value


def misfit(name: str) -> Refused:
    message = f"policy changed the argument {name!r} in a way that the function cannot take"
    return Refused("argument", message, "an operator must mend the policy")
