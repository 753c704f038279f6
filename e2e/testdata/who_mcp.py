"""An MCP server on standard input and output, whose one tool says which process answers."""

import json
import os
import sys
import threading
import time
from pathlib import Path


def answer(request):
    params = request.get("params", {})
    result = {}
    if request["method"] == "initialize":
        info = {"name": "who", "version": "1"}
        result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": info}
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": "who", "inputSchema": {"type": "object"}}]}
    elif request["method"] == "tools/call":
        arguments = params.get("arguments", {})
        if arguments.get("crash"):
            os._exit(1)
        if gate := arguments.get("gate"):
            Path(gate).touch()
            while Path(gate).exists():
                time.sleep(0.01)
        who = f"arg={sys.argv[1]} token={os.environ.get('TOKEN')} dir={Path.cwd()} pid={os.getpid()}"
        result = {"content": [{"type": "text", "text": who}]}
    os.write(1, json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}).encode() + b"\n")


os.write(2, b"who has started\n")
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message and "method" in message:
        threading.Thread(target=answer, args=(message,), daemon=True).start()
