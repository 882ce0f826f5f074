"""A web server on loopback that answers with exactly the bytes that a test gives it."""

import contextlib
import functools
import socket

import attrs
import h11
import trio


def page(body=b"", content_type="text/plain", status=200, **headers):
    """An answer that ends by closing. Header names are written with `_` for `-`."""
    fields = {"content-type": content_type, "connection": "close", **headers}
    lines = [f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items() if value]
    body = body.encode() if isinstance(body, str) else body
    return f"HTTP/1.1 {status} Status\r\n{''.join(lines)}\r\n".encode() + body


@attrs.define
class Website:
    """`pages` maps a path to an answer, or to an async function that writes one to a stream."""

    pages: dict
    url: str = ""
    requests: list = attrs.Factory(list)

    async def answer(self, stream):
        parser, events = h11.Connection(h11.SERVER), []
        with contextlib.suppress(trio.BrokenResourceError):
            while not isinstance(event := parser.next_event(), h11.EndOfMessage):
                if event is h11.NEED_DATA:
                    parser.receive_data(await stream.receive_some())
                elif isinstance(event, h11.ConnectionClosed):
                    return
                else:
                    events.append(event)
            target, body = events[0].target.decode(), b"".join(e.data for e in events[1:])
            self.requests.append((target, dict(events[0].headers), body))
            answer = self.pages[target.partition("?")[0]]
            await (answer(stream) if callable(answer) else stream.send_all(answer))


@contextlib.asynccontextmanager
async def open_website(pages):
    site = Website(pages)
    async with trio.open_nursery() as nursery:
        serve = functools.partial(trio.serve_tcp, site.answer, 0, host="127.0.0.1")
        (listener,) = await nursery.start(serve)
        site.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}"
        yield site
        nursery.cancel_scope.cancel()


def refusing_url():
    """The address of a server of our own that has just stopped."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    return f"http://127.0.0.1:{port}"
