"""Running the daemon. This is on the path of its start-up, so it imports nothing of the client."""

import gc
import os

import click

from ...protocol.home import Home

_PORT = click.IntRange(0, 65535)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=_PORT, help="0 means any.  [default: the first free one from 4096]")
@click.option("--http-port", type=_PORT, help="Also serve HTTP and SSE, on this port.")
def serve(host: str, port: int | None, http_port: int | None) -> None:
    """Run the daemon in the foreground, until Ctrl-C or `greenroom stop`.

    Other commands start it in the background when they need it.
    """
    gc.disable()  # Imports make no garbage, and looking for it would slow them by a fifth.
    from ...actors import daemon

    daemon.serve(Home.find(os.environ), host, port, http_port)
