"""ACP's methods, each in terms of the daemon's operations. A session has one id in both."""

import os
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any

import trio

from ...actors.client.client import Client
from ...actors.client.ungrouped import ungrouped
from ...protocol import codec
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.codec import JsonObject
from ...protocol.errors import InvalidRequestError, MethodNotFoundError
from ...protocol.values import Admitted, ModelRef, Prompt, SessionInfo
from ...protocol.version import VERSION
from . import choices, updates
from . import requests as r
from .editor import Editor, Opened
from .turn import EditorTurn

PROTOCOL_VERSION = 1


async def serve_editor(client: Client, stream: trio.abc.Stream) -> None:
    """Return when the editor hangs up. Its sessions run on in the daemon."""
    editor = Editor(stream)
    with ungrouped():
        await editor.serve(Bridge(client, editor).dispatch)


class Bridge:
    def __init__(self, client: Client, editor: Editor) -> None:
        self._client, self._editor = client, editor
        self._cancelled = defaultdict[str, trio.Event](trio.Event)  # For a session's open prompts.
        self._methods: dict[
            str, tuple[type[Any], Callable[[Any], Awaitable[JsonObject | Opened]]]
        ] = {
            "initialize": (p.Nothing, self._initialize),
            "session/new": (r.NewSession, self._new),
            "session/load": (r.LoadSession, self._load),
            "session/list": (r.ListSessions, self._list),
            "session/prompt": (r.SendPrompt, self._prompt),
            "session/cancel": (r.InSession, self._cancel),
            "session/set_mode": (r.SetMode, self._set_mode),
            "session/set_config_option": (r.SetOption, self._set_option),
        }

    async def dispatch(self, method: str, params: object) -> JsonObject | Opened:
        if method not in self._methods:
            raise MethodNotFoundError(f"greenroom has no method {method!r}.")
        shape, handle = self._methods[method]
        try:
            request = codec.parse(params, shape)
        except codec.DecodeError as error:
            raise InvalidRequestError(f"Wrong parameters for {method}: {error}.") from None
        return await handle(request)

    async def _initialize(self, _: p.Nothing) -> JsonObject:
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "greenroom", "version": VERSION},
            "agentCapabilities": {
                "loadSession": True,
                "promptCapabilities": {"image": True, "embeddedContext": True},
                "mcpCapabilities": {"http": True},
                "sessionCapabilities": {"list": {}},
            },
            "authMethods": [],
        }

    async def _new(self, request: r.NewSession) -> Opened:
        if not os.path.isabs(request.cwd):
            raise InvalidRequestError("cwd must be an absolute path.")
        info = await self._info((await self._client.create(request.cwd)).id)
        return await self._open(info, request.mcpServers)

    async def _load(self, request: r.LoadSession) -> Opened:
        snapshot = (await self._client.call(ops.SNAPSHOT, p.InSession(request.sessionId))).data
        info = snapshot.info
        for message in await self._client.session(info.id).messages():
            await self._editor.update(info.id, *updates.replay(message, info.location.directory))
        if snapshot.todos:
            await self._editor.update(info.id, updates.plan(snapshot.todos))
        return await self._open(info, request.mcpServers)

    async def _open(self, info: SessionInfo, servers: Sequence[r.EditorServer]) -> Opened:
        if servers:
            path = os.environ.get("PATH", os.defpath)
            configs = {server.name: server.as_config(path) for server in servers}
            await self._client.lend_servers(info.id, configs)
        pickers = await choices.pickers(self._client, info)
        commands = await choices.commands(self._client, info)
        listed = [{"name": name, "description": about} for name, about in commands.items()]
        update = {"sessionUpdate": "available_commands_update", "availableCommands": listed}
        return Opened({"sessionId": info.id, **pickers}, info.id, update)

    async def _list(self, request: r.ListSessions) -> JsonObject:
        listing = p.ListSessions(
            by="updated", directory=request.cwd, roots=True, cursor=request.cursor
        )
        page = await self._client.call(ops.LIST, listing)
        sessions = [
            {
                "sessionId": info.id,
                "cwd": info.location.directory,
                "title": info.title,
                "updatedAt": datetime.fromtimestamp(info.time.updated / 1000, UTC).isoformat(),
            }
            for info in page.data
        ]
        is_full = len(sessions) == listing.limit
        return {"sessions": sessions, "nextCursor": page.cursor.next if is_full else None}

    async def _prompt(self, request: r.SendPrompt) -> JsonObject:
        cancelled = self._cancelled[request.sessionId]
        info = await self._info(request.sessionId)
        send = partial(self._send, info, request.as_prompt())
        return {
            "stopReason": await EditorTurn(self._client, self._editor, info).run(send, cancelled)
        }

    async def _send(self, info: SessionInfo, prompt: Prompt) -> Admitted:
        env = dict(os.environ)
        if prompt.text.startswith("/"):
            name, *rest = prompt.text.split(maxsplit=1)
            if name[1:] in await choices.commands(self._client, info):
                command = p.RunCommand(info.id, name[1:], "".join(rest), None, "queue", env=env)
                return (await self._client.call(ops.COMMAND, command)).data
        params = p.SendPrompt(info.id, prompt, delivery="queue", env=env)
        return (await self._client.call(ops.PROMPT, params)).data

    async def _cancel(self, request: r.InSession) -> JsonObject:
        self._cancelled.pop(request.sessionId, trio.Event()).set()
        return {}

    async def _set_mode(self, request: r.SetMode) -> JsonObject:
        known = (await choices.modes(self._client, await self._info(request.sessionId))).options
        if request.modeId not in known:
            raise InvalidRequestError(f"There is no mode {request.modeId!r}: {', '.join(known)}.")
        await self._client.call(ops.SWITCH_AGENT, p.SwitchAgent(request.sessionId, request.modeId))
        return {}

    async def _set_option(self, request: r.SetOption) -> JsonObject:
        if request.configId == "mode":
            await self._set_mode(r.SetMode(request.sessionId, request.value))
        else:
            try:
                model = ModelRef.parse(request.value)
            except ValueError as error:
                raise InvalidRequestError(f"{error}.") from None
            await self._client.call(ops.SWITCH_MODEL, p.SwitchModel(request.sessionId, model))
        return await choices.pickers(self._client, await self._info(request.sessionId))

    async def _info(self, session_id: str) -> SessionInfo:
        return (await self._client.call(ops.GET, p.InSession(session_id))).data
