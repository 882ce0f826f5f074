"""An MCP server written with the SDK. It speaks stdio or, with `--http`, streamable HTTP.

With `--http` each line of input names a port to serve on, once the server before has died. Forking
spares each of them the SDK's slow import.
"""

import os
import socket
import sys

import anyio
import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="files/" + "x" * 84)
def awkward() -> str:
    return "reached"


@server.tool()
def fail() -> str:
    raise ToolError("out of paper")


@server.tool()
async def hang(context: Context) -> str:
    await context.report_progress(1, 2, "hanging")
    await anyio.sleep_forever()


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "new", name="grown")
    await context.notify_tools_changed()
    return "grew"


@server.tool()
def die() -> str:
    with open("deaths", "a") as deaths:
        deaths.write("x")
    os._exit(3)


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        for port in sys.stdin:
            if not os.fork():
                listener = socket.create_server(("127.0.0.1", int(port)))
                os.write(1, b"%d" % listener.getsockname()[1])
                config = uvicorn.Config(server.streamable_http_app(), log_level="error")
                uvicorn.Server(config).run([listener])
                os._exit(0)
            os.wait()
