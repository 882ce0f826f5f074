"""One connection, in memory: the daemon's peer at one end, and a client's calls at the other."""

import itertools
import math

import orjson
import trio

from greenroom.actors.gateway.connection import serve_connection
from greenroom.actors.gateway.outbox import NotReading
from greenroom.actors.kit.mailbox import Reply

PATIENCE_S = 60
MAY_WAIT_FOR_A_RUN = ("session.wait", "session.skill")


class Refusal(Exception):
    """`tag` names the daemon's error, or is "Lost" if the connection ended first."""

    def __init__(self, tag):
        super().__init__(tag)
        self.tag = tag

    @property
    def is_transient(self):
        return self.tag in ("Lost", "ServiceUnavailableError", "StorageError")


class Link:
    """The client takes `read_s` to read each frame. `on_message` gets all but the answers."""

    def __init__(self, world, life, name, read_s, on_message):
        self.life, self.name, self._world = life, name, world
        self._read_s, self._on_message = read_s, on_message
        self._sender, self._receiver = trio.open_memory_channel(math.inf)
        self._ids, self._replies = itertools.count(1), {}
        self._scope = trio.CancelScope()
        life.connections.start_soon(self._serve, name=f"connection {name}")

    @property
    def is_open(self):
        return not (self.life.dead or self._scope.cancel_called)

    def close(self):
        self._scope.cancel()
        for reply in self._replies.values():
            reply.fail(Refusal("Lost"))

    def send(self, **message):
        self._sender.send_nowait(orjson.dumps({"jsonrpc": "2.0", **message}))

    def post(self, method, params):
        id = next(self._ids)
        self._world.note(self.name, id, method, params)
        self._replies[id] = Reply()
        self.send(id=id, method=method, params=params)
        return id

    async def answer_to(self, id, method):
        if not self.is_open:
            raise Refusal("Lost")
        with trio.move_on_after(math.inf if method in MAY_WAIT_FOR_A_RUN else PATIENCE_S):
            return await self._replies[id].wait()
        self._world.require(False, 8, f"{self.name} got no answer to request {id}, {method}")
        raise Refusal("Ignored")

    def expect_end(self, subscription):
        """Return a reply that fails when the connection ends, if nothing has failed it before."""
        return self._replies.setdefault(("end", subscription), Reply())

    async def call(self, method, **params):
        return await self.answer_to(self.post(method, params), method)

    # The daemon's end.

    async def _serve(self):
        try:
            with self._scope:
                await serve_connection(self.life.kernel, self)
        except* NotReading:
            self._world.tally["clients dropped"] += 1
        finally:
            self.close()

    async def get_message(self):
        frame = await self._receiver.receive()
        await self.life.unless_dead()
        return frame

    async def send_message(self, frame):
        await trio.sleep(self._read_s)
        await self.life.unless_dead()
        message = orjson.loads(frame)
        if "method" in message:
            return self._on_message(self, message)
        error = message.get("error", {}).get("data")
        self._world.note(self.name, message["id"], "gets", error["_tag"] if error else "its answer")
        if not error:
            return self._replies[message["id"]].send(message["result"])
        is_a_bug = error["_tag"] in ("UnknownError", "MethodNotFoundError")
        self._world.require(not is_a_bug, 8, error["message"])
        return self._replies[message["id"]].fail(Refusal(error["_tag"]))
