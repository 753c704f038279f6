"""One call of a tool: the arguments to check, and how those allowed are put back."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any, Protocol, Self, TypeVar

from ._arguments import misfit, same, snapshot, stated
from ._errors import Refused

Applied_co = TypeVar("Applied_co", covariant=True)


class Call(Protocol[Applied_co]):
    arguments: dict[str, Any]

    def apply(self, allowed: Mapping[str, Any]) -> Applied_co:
        """Return what to run the tool with, or refuse what it cannot take."""


class Binding:
    """A call of a function, with every argument under its name."""

    def __init__(self, bound: inspect.BoundArguments, unchecked: Collection[str] = ()) -> None:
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
            else:
                named |= stated({parameter.name: value}, {parameter.name: parameter.default})
        self.arguments = snapshot(named)

    def apply(self, allowed: Mapping[str, Any]) -> inspect.BoundArguments:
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
                    _check_default(parameter.name, value, self.arguments)
            if not fits:
                raise misfit(parameter.name)
            self._bound.arguments[parameter.name] = value
        if rest:
            raise misfit(min(rest))
        return self._bound


class Named:
    """A call of a tool that takes its arguments by name, and fills in these defaults."""

    def __init__(self, values: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
        self._defaults = defaults
        self._nones = dict.fromkeys(name for name, value in values.items() if value is None)
        self.arguments = snapshot(stated({**defaults, **values}, defaults))

    @classmethod
    def of_schema(cls, schema: Mapping[str, Any], values: Mapping[str, Any]) -> Self:
        """Take the defaults from the top level of a JSON schema."""
        properties = schema.get("properties", {}).items()
        return cls(values, {name: p["default"] for name, p in properties if isinstance(p, dict) and "default" in p})

    def apply(self, allowed: Mapping[str, Any]) -> dict[str, Any]:
        removed = self.arguments.keys() - allowed.keys()
        for name in removed:
            # With no default known, only the tool can tell what it would use instead.
            _check_default(name, self._defaults.get(name), self.arguments)
        kept = {name: self._defaults[name] for name in (*removed, *self._nones) if name in self._defaults}
        return {**kept, **allowed}


def _check_default(name: str, default: Any, asked: Mapping[str, Any]) -> None:
    """Let a default stand in for an argument that policy removed only if the grant has judged it."""
    if default is not None and not same(default, asked[name]):
        raise Refused("argument", f"policy removes the argument {name!r}", "leave it out of the call")
