"""A call waits for approval, its process is killed, and a new one goes on. As a program, this is that process."""

import asyncio
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from script import PAUSED, Desk, Role, Use

import mandat
from mandat.testing import Authority

PROVIDER = Path(__file__).parents[3] / "interop" / "oidc-provider.js"
SETTINGS = """
providers:
  - {name: corp, issuer: "ISSUER", audience: mandat, leads: [assistant], permissions: [{everyone: true, grant: {tools: [host/*]}}]}
"""  # noqa: E501


def main(module, step, folder, credential):
    driver, desk = importlib.import_module(module).Driver(Path(folder)), Desk()
    root = mandat.Agent.load(credential).root_for(input(), "chat")
    agent = driver.build(Role("payer", [Use("pay", {"amount": 5})] if step == "run" else [], desk.tools))
    members = {"payer": {"tools": {"host/pay": {"approvals": 1}}, "budget": {"calls": 1}}}
    with root, mandat.Team(root, members, resume="thread-1") as team:
        outcome = asyncio.run(getattr(driver, step)(agent))
        payer = team.agent("payer")
        told = {"outcome": outcome, "effects": desk.effects, "did": payer.did, "seed": payer._key.private_jwk()["d"]}
        print(json.dumps(told), flush=True)
        if step == "run":
            os.kill(os.getpid(), signal.SIGKILL)


@pytest.fixture
def provider():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with subprocess.Popen(["node", PROVIDER, address], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("listening" in line for line in process.stdout)
            yield f"http://{address}"
        finally:
            process.kill()


def resumes_in_a_new_process(module, provider, folder):
    (folder / "settings.yaml").write_text(SETTINGS.replace("ISSUER", provider))
    with Authority("--config", folder / "settings.yaml") as authority:
        credential = authority.add_lead("assistant", {"tools": ["host/*"]})

        def process(step, user, state):
            token = httpx.get(f"{provider}/issue?user={user}&aud=mandat&scope=openid&seconds=600", trust_env=False).text
            command = [sys.executable, __file__, module, step, folder / state, credential]
            env = {**os.environ, "PYTHONPATH": str(Path(mandat.__file__).parents[1])}
            done = subprocess.run(command, input=token, env=env, stdout=subprocess.PIPE, text=True)
            assert done.returncode == (-signal.SIGKILL if step == "run" else 0)
            return json.loads(done.stdout)

        (folder / "state").mkdir()
        first = process("run", "alice", "state")
        assert (first["outcome"], first["effects"]) == (PAUSED, [])
        checkpoint = b"".join(path.read_bytes() for path in (folder / "state").iterdir())
        assert b"amount" in checkpoint
        for secret in (first["seed"], json.loads(credential.read_text())["key"]["d"], "mrt1_", "eyJ"):
            assert secret.encode() not in checkpoint
        [request] = authority.approvals()
        authority.approve(request["id"])

        subprocess.run(["cp", "-R", folder / "state", folder / "stolen"], check=True)
        other = process("resume", "bob", "stolen")
        assert (other["outcome"], other["effects"]) == (PAUSED, [])
        assert other["did"] != first["did"]

        second = process("resume", "alice", "state")
        assert second == {**first, "outcome": "payer is done", "effects": [["payer", "pay", 5]]}
        assert len(authority.record(kind="decision", verdict="allowed")) == 1


if __name__ == "__main__":
    main(*sys.argv[1:])
