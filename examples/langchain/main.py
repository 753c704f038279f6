"""A LangChain lead fans out to two sub-agents: one oversteps, and an operator stops the other.

The model is scripted, so no API key is needed. With `mandat serve` running:

    mandat agent add lead --grant grant.yaml --out lead.json
    python main.py lead.json
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool

import mandat

os.environ["LANGSMITH_TRACING_V2"] = "false"  # this name wins over LangSmith's others

NOTES = {"/notes/plan": "ship on Friday", "/private/salaries": "not for agents"}


@tool
@mandat.guard(tier="read")
def read_note(path: str) -> str:
    """Return the text of a note."""
    return NOTES[path]


@tool
@mandat.guard(tier="write")
async def write_note(path: str, text: str) -> str:
    """Save a note."""
    NOTES[path] = text
    return "saved"


async def work(name: str, model: BaseChatModel, task: str) -> None:
    """The usual loop. The model hears of a refusal and may go on; a stop ends the work."""
    tools = {t.name: t for t in (read_note, write_note)}
    messages: list[BaseMessage] = [HumanMessage(task)]
    while (reply := await model.ainvoke(messages)).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            step = f"{name}: {call['name']} {call['args']['path']}"
            try:
                messages.append(await tools[call["name"]].ainvoke(call))
                print(f"{step}: {messages[-1].content}")
            except mandat.Stopped as stop:
                print(f"{step}: halted ({stop.reason})")
                return
            except mandat.Refused as refusal:
                messages.append(ToolMessage(str(refusal), tool_call_id=call["id"], status="error"))
                print(f"{step}: denied ({refusal.reason})")
    print(f"{name}: done")


def calls(name: str, **args: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": args["path"]}])


async def research(lead: mandat.Agent) -> None:
    script = [calls("read_note", path="/private/salaries"), calls("read_note", path="/notes/plan"), AIMessage("Friday")]
    limits = {"host/read_note": {"args": {"path": {"path_under": ["/notes"]}}}}
    async with lead.adelegate("researcher", tools=limits, tier="read", ttl=300):
        await work("researcher", GenericFakeChatModel(messages=iter(script)), "When do we ship?")


async def write(lead: mandat.Agent) -> None:
    def script(delegation: str) -> Iterator[AIMessage]:
        yield calls("write_note", path="/notes/draft-1", text="one")
        # An operator would type this in another terminal.
        subprocess.run(["mandat", "revoke", delegation], check=True, stdout=subprocess.DEVNULL)  # noqa: S603, S607
        yield calls("write_note", path="/notes/draft-2", text="two")
        yield calls("write_note", path="/notes/draft-3", text="three")

    async with lead.adelegate("writer", tools=["host/write_note"], ttl=300) as writer:
        await work("writer", GenericFakeChatModel(messages=script(writer.delegation().id)), "Write three drafts.")


async def main() -> None:
    async with mandat.Agent.load(sys.argv[1]) as lead:
        await asyncio.gather(research(lead), write(lead))
    print("notes:", *sorted(NOTES))


asyncio.run(main())
