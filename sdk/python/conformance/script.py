"""What the scenario tells a framework's driver: agents with scripted models, and their tools."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from datetime import date

import mandat

PAUSED = "paused"


@dataclass
class Use:
    """The model calls a tool."""

    tool: str
    arguments: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: "call_" + secrets.token_hex(6))


@dataclass
class Consult:
    """The model gives a task to one of its `helpers`, in the framework's own way."""

    name: str


@dataclass
class HandOff:
    """The model passes the conversation to one of its `peers`, in the framework's own way."""

    name: str


@dataclass(eq=False)
class Role:
    """One of a framework's agents. A turn is a step, or a list of steps to take at once."""

    name: str
    turns: list
    tools: list = field(default_factory=list)
    helpers: list = field(default_factory=list)
    peers: list = field(default_factory=list)
    spawns: "tuple[mandat.Agent, Role] | None" = None
    """The lead and the worker for the adapter's `spawn_tool`."""
    shown: list = field(default_factory=list)
    heard: str = ""

    def turn(self, shown, heard):
        """The scripted model calls this with its tools' names and its messages as text.

        It gets the steps to take, or its final answer as a string.
        """
        self.shown.append(set(shown))
        self.heard = heard
        if len(self.shown) > len(self.turns):
            return f"{self.name} is done"
        steps = self.turns[len(self.shown) - 1]
        return steps if isinstance(steps, list) else [steps]


class Driver:
    """Runs roles in one framework, under its adapter. A flag that is off needs a row in docs/frameworks.md."""

    interrupts = True  # an approval pauses the run
    cancels = True  # a stop cancels a running async tool
    hands_off = True
    converts = True  # a tool gets a date where it is annotated with one

    def __init__(self, folder):
        self.folder = folder
        """Where a paused run's state is kept."""

    def build(self, role):
        """Return the framework's agent, with the adapter added as the docs say, outside any team's block."""
        raise NotImplementedError

    async def run(self, agent):
        """Return the final answer, or PAUSED. Whatever the framework raises is let through."""
        raise NotImplementedError

    async def resume(self, agent):
        """Say yes to the framework's interrupt, and go on from the state in the folder."""
        raise NotImplementedError


class Desk:
    """The tools, as plain functions. `effects` has each call that ran, with the name that it ran as."""

    def __init__(self, cancels=True):
        self.effects, self.meanwhile, self.cancelled = [], lambda: None, False

        def note(*call):
            self.effects.append((mandat.Agent.current().delegation().name, *call))

        def read_note(path: str) -> str:
            """Return the text of a note."""
            note("read_note", path)
            return "ship on Friday"

        def write_note(path: str) -> str:
            """Save a note."""
            note("write_note", path)
            self.meanwhile()
            return "saved"

        def book(day: date, seats: int = 9, remark: str | None = None) -> str:
            """Book a table."""
            note("book", day, seats, remark)
            return "booked"

        def pay(amount: int) -> str:
            """Pay a bill."""
            note("pay", amount)
            return "paid"

        async def cancellable() -> str:
            """Work for a long time."""
            try:
                await asyncio.to_thread(self.meanwhile)
                await asyncio.sleep(30)
            except asyncio.CancelledError:
                self.cancelled = True
                raise
            note("work")
            return "worked"

        def blocking() -> str:
            """Work for a while."""
            self.meanwhile()
            time.sleep(0.1)
            return "worked"

        work = cancellable if cancels else blocking
        work.__name__ = "work"
        self.tools = [read_note, write_note, book, pay, work]
