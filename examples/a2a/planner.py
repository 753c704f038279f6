"""A planner hands work to the reader over A2A. The reader acts under the planner's limits, until it is stopped.

python planner.py CREDENTIAL READER_URL
"""

import asyncio
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from a2a.client import Client, ClientConfig, create_client
from a2a.helpers import get_text_parts, new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest, Task, TaskState

import mandat

TEAM_ONLY = {
    "reader/send": {},
    "reader/get_task": {},
    "notes/GET": {"args": {"path": {"path_under": ["/team"]}}},
}


@asynccontextmanager
async def connect(agent: mandat.Agent, url: str) -> AsyncIterator[Client]:
    async with agent.async_client() as signed:
        yield await create_client(url, ClientConfig(httpx_client=signed, supported_protocol_bindings=["HTTP+JSON"]))


async def send(reader: Client, order: str, wait: bool) -> Task:
    request = SendMessageRequest(message=new_text_message(order, role=Role.ROLE_USER))
    request.configuration.return_immediately = not wait
    [reply] = [reply async for reply in reader.send_message(request)]
    return reply.task


async def follow(reader: Client, task: Task, until: Callable[[Task], bool]) -> Task:
    while not until(task):
        await asyncio.sleep(0.1)
        task = await reader.get_task(GetTaskRequest(id=task.id))
    return task


def has_ended(task: Task) -> bool:
    return task.status.state not in (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


def show(task: Task) -> None:
    state = TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
    for line in get_text_parts(task.status.message.parts):
        print(f"{state}: {line}")


def revoke(delegation: str) -> None:
    """An operator would type this in another terminal."""
    subprocess.run(["mandat", "revoke", delegation], check=True, stdout=subprocess.DEVNULL)  # noqa: S603, S607
    print("the planner is revoked")


async def main(credential: str, url: str) -> None:
    async with mandat.Agent.load(credential) as lead:
        async with lead.adelegate("planner", tools=TEAM_ONLY) as planner, connect(planner, url) as reader:
            show(await send(reader, "read /team/plan.txt /private/salaries.txt", wait=True))

            # This call returns at once, and the task goes on reading.
            task = await send(reader, "watch /team/plan.txt", wait=False)
            show(await follow(reader, task, until=lambda task: len(task.history) > 2 or has_ended(task)))
            revoke(planner.delegation().id)

        async with connect(lead, url) as reader:
            show(await follow(reader, task, until=has_ended))


asyncio.run(main(*sys.argv[1:]))
