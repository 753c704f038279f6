"""A LangChain lead fans out to two sub-agents: one oversteps, and an operator stops the other.

The models are scripted, so no API key is needed. With `mandat serve` running:

    mandat agent add lead --grant grant.yaml --out lead.json
    python main.py lead.json
"""

import asyncio
import os
import sys
from subprocess import DEVNULL
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, tool

import mandat
from mandat.langchain import protect

os.environ["LANGSMITH_TRACING_V2"] = "false"  # this name wins over LangSmith's others

NOTES = {"/notes/plan": "ship on Friday", "/private/salaries": "not for agents"}


@tool
def read_note(path: str) -> str:
    """Return the text of a note."""
    return NOTES[path]


@tool
async def write_report(path: str) -> str:
    """Write a long report."""
    # An operator would type this in another terminal.
    command = ("mandat", "revoke", mandat.Agent.current().did)
    await (await asyncio.create_subprocess_exec(*command, stdout=DEVNULL, stderr=DEVNULL)).wait()
    await asyncio.sleep(60)
    NOTES[path] = "a long report"
    return "saved"


class Scripted(GenericFakeChatModel):
    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self


def agent(name: str, tools: list[BaseTool], *calls: tuple[str, dict[str, str]]) -> Runnable[Any, Any]:
    """Make an agent whose model makes these calls at once."""
    first = AIMessage(
        "", tool_calls=[ToolCall(name=n, args=args, id=f"{name}{i}") for i, (n, args) in enumerate(calls)]
    )
    return create_agent(Scripted(messages=iter([first, f"{name} is done"])), tools, middleware=[protect(name)])


async def run(name: str, runnable: Runnable[Any, Any], task: str) -> str:
    messages = (await runnable.ainvoke({"messages": [("user", task)]}))["messages"]
    for message in messages:
        if isinstance(message, ToolMessage):
            print(f"{name} reads: {message.text}")
    return str(messages[-1].text)


@tool
async def research(task: str) -> str:
    """Ask the researcher."""
    calls = [("read_note", {"path": path}) for path in ("/private/salaries", "/notes/plan")]
    return await run("researcher", agent("researcher", [read_note, write_report], *calls), task)


@tool
async def write(task: str) -> str:
    """Ask the writer."""
    return await run("writer", agent("writer", [read_note, write_report], ("write_report", {"path": "/report"})), task)


async def main() -> None:
    planner = agent("planner", [research, write], ("research", {"task": "When?"}), ("write", {"task": "Report."}))
    async with mandat.Agent.load(sys.argv[1]) as lead:
        members: dict[str, mandat.Request | mandat.Agent] = {
            "planner": lead,
            "researcher": {"tools": {"host/read_note": {"args": {"path": {"path_under": ["/notes"]}}}}},
            "writer": {"tools": ["host/write_report"], "ttl": "5m"},
        }
        async with mandat.Team(lead, members):
            await run("planner", planner, "Report on the plan.")
    print("notes:", *sorted(NOTES))


asyncio.run(main())
