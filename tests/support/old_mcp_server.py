"""A stdio server of protocol 2025-06-18, by hand: quick to start, and free to misbehave."""

import json
import os
import sys

PAGES = {
    None: {"tools": [{"name": "pid", "inputSchema": {"type": "object"}}], "nextCursor": "2"},
    "2": {
        "tools": [
            {"name": "env", "inputSchema": {"properties": {"anything": True}}},
            {"name": "grow"},
            {"name": "flood"},
            {"name": "die"},
            {"name": "scalar", "inputSchema": {"type": "string"}},
            {"description": "nameless"},
        ]
    },
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def run_tool(name):
    if name == "die":
        sys.exit(3)
    if name == "grow":
        PAGES["2"]["tools"].append({"name": "grown"})
        send(method="notifications/tools/list_changed")
    while name == "flood":
        sys.stdout.write("x" * 65_536)
    return json.dumps(dict(os.environ)) if name == "env" else f"{os.getpid()} \ud83d"


print("A banner that is not JSON")
for line in sys.stdin:
    match json.loads(line):
        case {"id": id, "method": "initialize"}:
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
            send(id=id, result=result | {"serverInfo": {"name": "old", "version": "1"}})
        case {"id": id, "method": "tools/list"} as request:
            send(id=id, result=PAGES[request.get("params", {}).get("cursor")])
        case {"id": id, "method": "tools/call", "params": {"name": name}}:
            send(id=id, result={"content": [{"type": "text", "text": run_tool(name)}]})
        case {"method": "notifications/cancelled"}:
            os.makedirs("told to cancel", exist_ok=True)
        case {"method": "server/discover"} if "--strict" in sys.argv:
            sys.exit("Expected initialize")
        case {"id": id}:
            send(id=id, error={"code": -32601, "message": "No such method"})
