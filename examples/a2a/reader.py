"""An A2A agent that reads notes for its callers. It has no Mandat code, and no credential.

    python reader.py PORT GATEWAY_URL

In place of a model it knows two orders: "read PATH..." and "watch PATH".
"""

import asyncio
import sys

import httpx
import uvicorn
from a2a.auth.user import User
from a2a.helpers import new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import DefaultServerCallContextBuilder, create_agent_card_routes, create_rest_routes
from a2a.server.routes.common import StarletteUser
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Message, TaskState
from starlette.applications import Starlette
from starlette.authentication import SimpleUser
from starlette.requests import Request


class Reader(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = context.current_task or new_task_from_user_message(context.message or Message())
        await event_queue.enqueue_event(task)
        progress = TaskUpdater(event_queue, task.id, task.context_id)
        # Requests below this URL are signed by the gateway, as a hop of the caller's chain.
        onward = context.call_context.state["headers"].get("mandat-onward")
        if not onward:
            await progress.reject(say(progress, "your grant lets me call nothing for you"))
            return
        async with httpx.AsyncClient(base_url=f"{onward}/notes", trust_env=False) as notes:
            match context.get_user_input().split():
                case ["read", *paths]:
                    await progress.complete(say(progress, *[describe(path, await notes.get(path)) for path in paths]))
                case ["watch", path]:
                    while not (reply := await notes.get(path)).is_client_error:
                        await progress.update_status(TaskState.TASK_STATE_WORKING, say(progress, describe(path, reply)))
                        await asyncio.sleep(0.2)
                    await progress.failed(say(progress, describe(path, reply)))
                case _:
                    await progress.reject(say(progress, 'say "read PATH..." or "watch PATH"'))

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id or "", context.context_id or "").cancel()


def say(progress: TaskUpdater, *lines: str) -> Message:
    return progress.new_agent_message([new_text_part(line) for line in lines])


def describe(path: str, reply: httpx.Response) -> str:
    if reply.is_success:
        return f"{path}: {reply.text.strip()}"
    if reply.headers.get("Content-Type", "").startswith("application/json"):
        return f"{path}: refused ({reply.json()['reason']})"
    return f"{path}: {reply.reason_phrase}"


class BySubject(DefaultServerCallContextBuilder):
    """The SDK keeps tasks apart by user. Without this, every caller could read every task."""

    def build_user(self, request: Request) -> User:
        return StarletteUser(SimpleUser(request.headers["Mandat-Subject"]))


def main(port: str, gateway: str) -> None:
    card = AgentCard(
        name="reader",
        description="Reads notes, under its caller's limits.",
        version="1",
        supported_interfaces=[AgentInterface(url=gateway, protocol_binding="HTTP+JSON", protocol_version="1.0")],
        capabilities=AgentCapabilities(streaming=False),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[AgentSkill(id="read", name="Read", description="Reads or watches notes.", tags=["notes"])],
    )
    handler = DefaultRequestHandler(Reader(), InMemoryTaskStore(), card)
    routes = [*create_agent_card_routes(card), *create_rest_routes(handler, BySubject())]
    uvicorn.run(Starlette(routes=routes), host="127.0.0.1", port=int(port), log_level="warning")


main(*sys.argv[1:])
