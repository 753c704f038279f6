"""examples/a2a, run as docs/a2a.md says: the official A2A SDK at both ends of a gateway."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import GetTaskRequest, Role, SendMessageRequest, TaskState
from a2a.utils.errors import TaskNotFoundError

import mandat
from mandat.testing import Authority

EXAMPLE = Path(__file__).parents[3] / "examples" / "a2a"
GRANT = (EXAMPLE / "grant.yaml").read_text()
PATIENCE = 60


class Site:
    """The notes and the reader, each behind a gateway."""

    def __init__(self, authority):
        self.authority, self.processes = authority, []
        (authority.folder / "mandat").symlink_to(
            Path(shutil.which(os.environ.get("MANDAT_BINARY") or "mandat")).absolute()
        )
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("MANDAT_")} | {
            "MANDAT_DATA": str(authority.folder / "data"),
            "PATH": f"{authority.folder}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": str(Path(mandat.__file__).parents[1]),
        }

    def open(self):
        notes, notes_gateway, reader, reader_gateway = free_ports(4)
        self.reader = f"http://127.0.0.1:{reader_gateway}"
        self.start(notes, sys.executable, "-m", "http.server", notes, "--bind", "127.0.0.1", "--directory", "notes")
        self.gateway("notes", notes_gateway, notes)
        self.gateway("reader", reader_gateway, reader, "--tools", "tools.yaml")
        self.start(reader, sys.executable, "reader.py", reader, self.reader)

    def gateway(self, name, port, upstream, *flags):
        credential = self.authority.folder / f"{name}.json"
        self.authority.run("verifier", "add", name, "--audience", f"http://127.0.0.1:{port}", "--out", credential)
        addresses = ["--listen", f"127.0.0.1:{port}", "--http", f"http://127.0.0.1:{upstream}"]
        self.start(port, "mandat", "gateway", "--as", credential, *addresses, *flags)

    def start(self, port, *command):
        self.processes.append(process := subprocess.Popen(command, cwd=EXAMPLE, env=self.env))

        def answers():
            assert process.poll() is None, f"{command} has ended"
            try:
                return httpx.get(f"http://127.0.0.1:{port}/nothing", trust_env=False)
            except httpx.TransportError:
                return None

        eventually(answers)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [str(held.getsockname()[1]) for held in sockets]
    for held in sockets:
        held.close()
    return ports


def eventually(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {find.__name__}"
        time.sleep(0.05)
    return found


@pytest.fixture(scope="module")
def site():
    with Authority() as authority:
        site = Site(authority)
        try:
            site.open()
            yield site
        finally:
            site.close()


def test_the_callee_acts_under_its_callers_limits_until_the_stop(site):
    command = [sys.executable, "planner.py", site.authority.add_lead("lead", GRANT), site.reader]
    printed = subprocess.check_output(command, cwd=EXAMPLE, env=site.env, text=True, timeout=PATIENCE)
    assert printed.splitlines() == [
        "completed: /team/plan.txt: ship on Friday",
        "completed: /private/salaries.txt: refused (argument)",
        "working: /team/plan.txt: ship on Friday",
        "the planner is revoked",
        "failed: /team/plan.txt: refused (revoked)",
    ]
    assert printed in (EXAMPLE.parents[1] / "docs" / "a2a.md").read_text()

    def denials():
        return site.authority.record(under="planner", verdict="denied")

    assert "notes/GET" in str(eventually(denials))


def test_only_the_card_needs_no_token(site):
    with httpx.Client(base_url=site.reader, trust_env=False) as stranger:
        assert stranger.get("/.well-known/agent-card.json").json()["supportedInterfaces"][0]["url"] == site.reader
        assert stranger.post("/message:send", json={}).status_code == 401


def test_a_caller_without_onward_gives_no_hop_and_keeps_its_tasks(site):
    async def scenario(first, second):
        def config(signed):
            return ClientConfig(httpx_client=signed, supported_protocol_bindings=["HTTP+JSON"])

        async with first.async_client() as signed:
            request = SendMessageRequest(message=new_text_message("read /team/plan.txt", role=Role.ROLE_USER))
            [reply] = [
                reply async for reply in (await create_client(site.reader, config(signed))).send_message(request)
            ]
            assert reply.task.status.state == TaskState.TASK_STATE_REJECTED
        async with second.async_client() as signed:
            with pytest.raises(TaskNotFoundError):
                await (await create_client(site.reader, config(signed))).get_task(GetTaskRequest(id=reply.task.id))

    grant = {"tools": ["reader/*", "notes/GET"]}
    with site.authority.lead("first", grant) as first, site.authority.lead("second", grant) as second:
        asyncio.run(scenario(first, second))
