"""An MCP server with no Mandat code, which calls another for its caller: python shop_mcp.py [PORT]"""

import sys
from typing import Any

from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.server.fastmcp import Context, FastMCP
from mcp.types import TextContent

server = FastMCP("shop", port=int(sys.argv[1]) if sys.argv[1:] else 0)


@server.tool()
async def buy(amount: int, context: Context[Any, Any]) -> str:
    meta = context.request_context.meta.model_dump(exclude_none=True) if context.request_context.meta else {}
    async with (
        streamable_http_client(meta["mandat/onward"] + "/bank/mcp") as (read, write, _),
        ClientSession(read, write) as bank,
    ):
        await bank.initialize()
        result = await bank.call_tool("pay", {"amount": amount}, meta=meta)  # as a proxy would, it passes on all
    return "".join(part.text for part in result.content if isinstance(part, TextContent))


server.run("streamable-http" if sys.argv[1:] else "stdio")
