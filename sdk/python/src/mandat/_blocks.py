"""The agents or teams of the `with` blocks that enclose the running code."""

from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")


class Blocks(Generic[T]):
    """A stack that follows the context into tasks, but not into new threads."""

    def __init__(self, name: str) -> None:
        self._stack: ContextVar[tuple[T, ...]] = ContextVar(name, default=())

    def innermost(self) -> T | None:
        return next(reversed(self._stack.get()), None)

    def enter(self, owner: T) -> None:
        self._stack.set((*self._stack.get(), owner))

    def leave(self, owner: T) -> None:
        # A generator's block may be left in another context than it was entered in.
        if self.innermost() is owner:
            self._stack.set(self._stack.get()[:-1])
