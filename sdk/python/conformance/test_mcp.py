"""The manual's recipe, with whichever `mcp` the environment has, as client and as server."""

import asyncio
import os
import socket
import subprocess
import sys

import pytest
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client

import mandat

SERVER = """
import asyncio, importlib.metadata

if importlib.metadata.version("mcp").startswith("1."):
    from mcp.server.fastmcp import FastMCP as MCPServer
else:
    from mcp.server import MCPServer

server = MCPServer("slow")

@server.tool()
async def think(seconds: int) -> str:
    await asyncio.sleep(seconds)
    return "thought"

server.run()
"""


@pytest.fixture
def url(authority, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    authority.run("verifier", "add", "slow", "--audience", f"http://{address}", "--out", tmp_path / "slow.json")
    gateway = [os.environ["MANDAT_BINARY"], "gateway", "--as", tmp_path / "slow.json", "--listen", address]
    with subprocess.Popen([*gateway, "--", sys.executable, "-c", SERVER], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("listening" in line for line in process.stdout)
            yield f"http://{address}/mcp"
        finally:
            process.terminate()


def test_a_slow_tool_a_denial_and_a_stop(authority, url):
    reader = authority.lead("thinker", {"tools": {"slow/think": {"args": {"seconds": {"max": 7}}}}}).delegate("reader")
    answers = []

    async def main():
        async with (
            reader.mcp_client() as http,
            streamable_http_client(url, http_client=http) as (read, write, *_),
            ClientSession(read, write) as session,
        ):
            await session.initialize()
            result = await session.call_tool("think", {"seconds": 7})
            mandat.raise_for_refusal(result)
            answers.append(result.content[0].text)
            with pytest.raises(mandat.Refused, match="seconds"):
                mandat.raise_for_refusal(await session.call_tool("think", {"seconds": 8}))
            authority.revoke(reader)
            await session.call_tool("think", {"seconds": 0})

    with pytest.RaisesGroup(mandat.Stopped, flatten_subgroups=True):
        asyncio.run(main())
    assert answers == ["thought"]
