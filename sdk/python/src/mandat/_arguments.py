"""A call's arguments as JSON, such that the value judged is the value used."""

import enum
import inspect
import json
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from ._errors import Refused

_MAX_DEPTH = 64  # the authority's limit
_SCALARS = (bool, int, float, str)
_SURROGATE = re.compile("[\ud800-\udfff]")


def snapshot(value: Any, where: str, depth: int = 1) -> Any:
    """Copy a value that JSON holds exactly. A subclass could behave as another value, so it is refused."""
    kind = type(value)
    if depth > _MAX_DEPTH:
        problem = f"is nested more than {_MAX_DEPTH} levels deep"
    elif kind is float and not math.isfinite(value):
        problem = "is not a finite number"
    elif kind is str and _SURROGATE.search(value):
        problem = "is not valid Unicode"
    elif value is None or kind in _SCALARS or (isinstance(value, enum.Enum) and type(value.value) in _SCALARS):
        return value
    elif kind in (list, tuple):
        return kind(snapshot(item, where, depth + 1) for item in value)
    elif kind is dict and all(type(name) is str for name in value):
        return {snapshot(k, where): snapshot(v, where or k, depth + 1) for k, v in value.items()}
    else:
        problem = "has a key that is not a string" if kind is dict else f"holds a {kind.__name__}"
    hint = "a guarded tool takes only strings, numbers, booleans, None, enums, lists and dicts"
    raise Refused("argument", f"the argument {where!r} {problem}, so it cannot be checked", hint)


def to_json(value: Any) -> str:
    """Write a snapshot."""
    return json.dumps(value, sort_keys=True, default=lambda member: member.value)


class Binding:
    """One call of a function, with every argument under its name."""

    def __init__(self, bound: inspect.BoundArguments, unchecked: Collection[str]) -> None:
        bound.apply_defaults()
        self._bound = bound
        self._parameters = [p for p in bound.signature.parameters.values() if p.name not in unchecked]
        named: dict[str, Any] = {}
        for parameter in self._parameters:
            value = bound.arguments[parameter.name]
            if parameter.kind is parameter.VAR_KEYWORD:
                if clash := value.keys() & (bound.arguments.keys() - {parameter.name}):
                    raise Refused("argument", f"two arguments are named {min(clash)!r}")
                named |= value
            elif parameter.kind is parameter.VAR_POSITIONAL:
                named |= {parameter.name: value} if value else {}
            elif value is not None or parameter.default is not None:  # Python's way to leave one out
                named[parameter.name] = value
        self.arguments: dict[str, Any] = snapshot(named, "")

    def apply(self, allowed: Mapping[str, Any]) -> inspect.BoundArguments:
        """Return the call with the arguments that the authority allowed."""
        rest = dict(allowed)
        for parameter in self._parameters:
            if parameter.kind is parameter.VAR_KEYWORD:
                value, rest = rest, {}
                fits = not value.keys() & (self._bound.arguments.keys() - {parameter.name})
            elif parameter.kind is parameter.VAR_POSITIONAL:
                value = rest.pop(parameter.name, ())
                fits = isinstance(value, list | tuple)
            else:
                value = rest.pop(parameter.name, parameter.default)
                fits = value is not parameter.empty
                if fits and parameter.name not in allowed:
                    self._check_default(parameter.name, value)
            if not fits:
                raise _misfit(parameter.name)
            self._bound.arguments[parameter.name] = value
        if rest:
            raise _misfit(min(rest))
        return self._bound

    def _check_default(self, name: str, default: Any) -> None:
        """Let a default stand in for an argument that policy removed only if the grant has judged it."""
        if default is not None and to_json(snapshot(default, name)) != to_json(self.arguments[name]):
            raise Refused("argument", f"policy removes the argument {name!r}", "leave it out of the call")


def _misfit(name: str) -> Refused:
    message = f"policy changed the argument {name!r} in a way that the function cannot take"
    return Refused("argument", message, "an operator must mend the policy")
