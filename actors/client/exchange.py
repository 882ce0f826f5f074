"""The client's end of JSON-RPC. It outlives each connection, and so can send a request again."""

import itertools
import json
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
import orjson
import trio

from ...protocol import codec
from ...protocol import operations as ops
from ...protocol.codec import JsonObject
from ...protocol.errors import GreenroomError, NotFoundError, UnknownError
from ...protocol.params import CallLentTool, CancelSubscription
from ...protocol.results import LentToolResult
from ...protocol.rpc import Peer
from ...protocol.text import well_formed
from ..kit.mailbox import Reply
from .errors import AnswerLostError

# How much JSON a subscription may hold unread. Past this it is dropped, and opened again later.
BACKLOG_MAX_CHARACTERS = 8 << 20
# A request that itself ends each connection, by some bug, must not go round for ever.
SENDS_MAX = 10

# Sending one of these twice does what sending it once does. The first three carry their own id.
_REPEATABLE = (
    *(ops.CREATE, ops.PROMPT, ops.COMMAND),
    *(ops.WAIT, ops.INTERRUPT, ops.RENAME, ops.ARCHIVE, ops.PERMISSION_SET, ops.TOOL_REGISTER),
)

LentTool = Callable[[JsonObject], Awaitable[LentToolResult]]

logger = logging.getLogger(__name__)


@attrs.define
class Feed:
    """The batches of one subscription that have arrived and are not yet read."""

    id: int = 0
    _batches: deque[tuple[list[JsonObject], int]] = attrs.Factory(lambda: deque())
    _size: int = 0
    _ended: bool = False
    _news: trio.Event = attrs.Factory(trio.Event)

    @property
    def is_full(self) -> bool:
        return self._size > BACKLOG_MAX_CHARACTERS

    def add(self, events: list[JsonObject], size: int) -> None:
        self._batches.append((events, size))
        self._size += size
        self._news.set()

    def end(self) -> None:
        self._ended = True
        self._news.set()

    async def take(self) -> list[JsonObject] | None:
        """Return the next batch, or None after the last. Cancelling this loses nothing."""
        await trio.lowlevel.checkpoint()
        while not self._batches:
            if self._ended:
                return None
            self._news = trio.Event()
            await self._news.wait()
        events, size = self._batches.popleft()
        self._size -= size
        return events


@attrs.define
class _Request:
    id: int
    operation: ops.Operation[Any, Any]
    frame: str
    reply: Reply[Any] | None
    sends: int = 0

    @property
    def can_be_sent(self) -> bool:
        is_read = (self.operation.route or "").startswith("GET")
        return self.sends < (SENDS_MAX if is_read or self.operation in _REPEATABLE else 1)


class Exchange:
    """Requests that await an answer, open subscriptions and lent tools.

    The reader never waits for a caller, so a slow one cannot hold up another's answer. The queue
    of requests needs no bound of its own, since each has a task waiting for it.
    """

    def __init__(self) -> None:
        self.connected = False
        self.changed = trio.Event()
        self.lent: dict[tuple[str, str], LentTool] = {}
        self.standing: dict[object, tuple[ops.Operation[Any, None], object]] = {}
        """Requests whose effect ends with a connection, and which so open each new one."""
        self._calls: dict[object, trio.CancelScope] = {}
        self._ids = itertools.count(1)
        self._unsent: deque[_Request] = deque()
        self._unanswered: dict[int, _Request] = {}
        self._feeds: dict[int, Feed] = {}
        self._work = trio.Event()
        self._closed = False

    async def request(
        self, operation: ops.Operation[Any, Any], params: object, feed: Feed | None = None
    ) -> Any:
        """Return the result as JSON. Cancelling withdraws the request only if it is unsent."""
        if self._closed:
            raise trio.ClosedResourceError("This client's `async with` block has ended.")
        reply = Reply[Any]()
        request = self._post(operation, params, reply)
        if feed:
            feed.id = request.id
            self._feeds[feed.id] = feed
        try:
            return await reply.wait()
        except BaseException:
            self._unanswered.pop(request.id, None)
            if feed:
                self.drop(feed)
            raise

    def drop(self, feed: Feed) -> None:
        """End a subscription. What it has received can still be read."""
        feed.end()
        if self._feeds.pop(feed.id, None) and self.connected:
            self._post(ops.UNSUBSCRIBE, CancelSubscription(feed.id), None)

    def fail_waiting(self, error: Exception) -> None:
        for request in self._unanswered.values():
            if request.reply:
                request.reply.fail(error)
        self._unanswered.clear()
        self._unsent.clear()

    def fail_largest(self, error: Exception) -> None:
        """Give up on the request whose size ended the connection."""
        sent = [request for request in self._unanswered.values() if request.sends]
        largest = max(sent, key=lambda request: len(request.frame), default=None)
        if largest and largest.reply:
            largest.reply.fail(error)
            del self._unanswered[largest.id]

    def close(self) -> None:
        self._closed = True
        self.fail_waiting(trio.ClosedResourceError("This client's `async with` block has ended."))
        for feed in self._feeds.values():
            feed.end()

    async def run(
        self, peer: Peer, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED
    ) -> None:
        """Talk over one connection, until it raises."""
        # Tools go first, so that a prompt which is sent again finds them.
        waiting, self._unsent = self._unsent, deque()
        for operation, params in self.standing.values():
            self._post(operation, params, None)
        self._unsent += waiting
        self._set_connected(True)
        try:
            task_status.started()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._write, peer)
                while True:
                    self._receive(await peer.get_message(), peer, nursery)
        finally:
            self._set_connected(False)
            self._prepare_to_resend()

    def _post(
        self, operation: ops.Operation[Any, Any], params: object, reply: Reply[Any] | None
    ) -> _Request:
        id = next(self._ids)
        frame = _frame(id=id, method=operation.name, params=params)
        request = self._unanswered[id] = _Request(id, operation, frame, reply)
        self._unsent.append(request)
        self._work.set()
        return request

    async def _write(self, peer: Peer) -> None:
        # Callers never write, since one cancelled in mid-frame would corrupt the stream.
        while True:
            while self._unsent:
                request = self._unsent.popleft()
                if request.id in self._unanswered:
                    request.sends += 1
                    await peer.send_message(request.frame)
            self._work = trio.Event()
            await self._work.wait()

    def _receive(self, frame: str | bytes, peer: Peer, nursery: trio.Nursery) -> None:
        message: JsonObject = orjson.loads(frame)
        match message.get("method"):
            case None:
                self._settle(message)
            case "events" if feed := self._feeds.get(message["params"]["subscription"]):
                feed.add(message["params"]["events"], len(frame))
                if feed.is_full:
                    self.drop(feed)
            case "subscription.ended":
                if feed := self._feeds.pop(message["params"]["subscription"], None):
                    feed.end()
            case "tool.call":
                scope = self._calls[message["id"]] = trio.CancelScope()
                nursery.start_soon(self._answer_call, message, peer, scope)
            case "tool.cancel" if scope := self._calls.get(message["params"]["id"]):
                scope.cancel()
            case _:
                pass  # From a newer daemon, or for a subscription that we have dropped.

    def _settle(self, message: JsonObject) -> None:
        request = self._unanswered.pop(message["id"], None)
        if request is None:
            return
        if "error" not in message:
            if request.reply:
                request.reply.send(message["result"])
            return
        error = GreenroomError.from_body(message["error"].get("data") or message["error"])
        if request.reply:
            request.reply.fail(error)
        elif not isinstance(error, NotFoundError):
            logger.warning("%s failed: %s", request.operation.name, error)

    async def _answer_call(self, message: JsonObject, peer: Peer, scope: trio.CancelScope) -> None:
        answer = None
        try:
            with scope:
                answer = await self._call_tool(message)
        finally:
            del self._calls[message["id"]]
        if answer:
            await peer.send_message(answer)

    async def _call_tool(self, message: JsonObject) -> str:
        try:
            call = codec.restore(message["params"], CallLentTool)
            result = await self.lent[call.session_id, call.name](call.input)
            return _frame(id=message["id"], result=result)
        except Exception as error:  # Whatever a tool raises is news for the model.
            failure = UnknownError(well_formed(str(error) or type(error).__name__))
            body = {"code": failure.code, "message": failure.message, "data": failure.body()}
            return _frame(id=message["id"], error=body)

    def _set_connected(self, connected: bool) -> None:
        self.connected = connected
        self.changed.set()
        self.changed = trio.Event()

    def _prepare_to_resend(self) -> None:
        self._unsent.clear()
        for request in list(self._unanswered.values()):
            if request.reply and request.can_be_sent:
                self._unsent.append(request)
                continue
            del self._unanswered[request.id]
            if request.reply:
                request.reply.fail(
                    AnswerLostError(
                        f"The connection dropped during {request.operation.name}. "
                        "Check whether it took effect before you send it again."
                    )
                )
        for id in self._feeds.keys() - self._unanswered.keys():
            self._feeds.pop(id).end()


def _frame(**fields: object) -> str:
    message = {"jsonrpc": "2.0", **fields}
    try:
        return codec.dumps(message).decode()
    except orjson.JSONEncodeError:
        # Python spells an argument or a variable that is not UTF-8 with lone surrogates.
        return well_formed(json.dumps(message, default=codec.plain, ensure_ascii=False))
