"""One prompt from an editor: its events go out as updates, and its asks as requests."""

import base64
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial

import trio

from ...actors.client.asks import Decision, Refusal, Responder
from ...actors.client.client import Client
from ...actors.client.errors import RunError
from ...actors.client.turn import Unseen, call_off, watch
from ...actors.client.ungrouped import ungrouped
from ...protocol import events as e
from ...protocol import operations as ops
from ...protocol import params as p
from ...protocol.codec import JsonObject
from ...protocol.values import Admitted, FileChange, FileVersion, Finish, SessionInfo
from ..activity import aside
from . import updates
from .editor import Editor

_DIFFS_MAX = 20  # A command can change thousands of files, and each diff holds two whole ones.
_DIFF_BYTES_MAX = 1 << 20
_STOP_REASONS: dict[Finish, str] = {"length": "max_tokens", "content-filter": "refusal"}
_NO_FORM = "This editor has no form for questions. Ask in your reply, and end your turn."


class EditorTurn:
    def __init__(self, client: Client, editor: Editor, info: SessionInfo) -> None:
        self._client, self._editor = client, editor
        self._session_id, self._directory = info.id, info.location.directory
        self._began = False
        self._finish: Finish = "stop"
        self._unseen = Unseen()
        self._changes = defaultdict[str, list[FileChange]](list)

    async def run(self, send: Callable[[], Awaitable[Admitted]], cancelled: trio.Event) -> str:
        """Return ACP's stop reason once the run's last update is out, or raise why it failed."""

        async def cancel_on_request(receipt: Admitted) -> None:
            await cancelled.wait()
            await call_off(self._client, receipt)

        # The user sees each request, and so can also settle one that holds the prompt up.
        own, earlier = (Responder(self._client, self._ask_permission, _turn_down) for _ in range(2))
        try:
            with ungrouped():
                async with (
                    watch(self._session_id, own, earlier) as watched,
                    trio.open_nursery() as nursery,
                ):
                    receipt = await send()
                    nursery.start_soon(cancel_on_request, receipt)
                    await watched.see_through(receipt, partial(self._show, receipt.id))
                    nursery.cancel_scope.cancel()
        except RunError as error:
            if error.reason == "interrupted":
                return "cancelled"
            if error.reason != "declined" and not cancelled.is_set():
                raise
        return "cancelled" if cancelled.is_set() else _STOP_REASONS.get(self._finish, "end_turn")

    async def _show(self, prompt_id: str, event: e.Event) -> None:
        body = event.body
        if isinstance(body, e.Prompted) and body.message_id == prompt_id:
            self._began = True
        elif self._began or isinstance(body, e.Notice):
            await self._editor.update(self._session_id, *await self._updates(body))

    async def _updates(self, body: e.Body) -> list[JsonObject]:
        if text := self._unseen.take(body):
            is_answer = isinstance(body, e.TextDelta | e.TextEnded)
            return [updates.chunk("agent_message" if is_answer else "agent_thought", text)]
        match body:
            case e.Prompted(prompt=prompt):  # Another client's steer.
                return [updates.chunk("user_message", prompt.text)]
            case e.ToolCalled(message_id, call_id, tool, input):
                key = updates.call_key(message_id, call_id)
                return [updates.call_started(key, tool, input, self._directory)]
            case e.ToolProgress(message_id, call_id, content=content):
                key = updates.call_key(message_id, call_id)
                return [updates.call_changed(key, "in_progress", updates.output(content))]
            case e.ToolSuccess(message_id, call_id, content=content):
                key = updates.call_key(message_id, call_id)
                shown = [*await self._diffs(key), *updates.output(content)]
                return [updates.call_changed(key, "completed", shown)]
            case e.ToolFailed(message_id, call_id, error):
                key = updates.call_key(message_id, call_id)
                return [updates.call_changed(key, "failed", [updates.verbatim(error.message)])]
            case e.TodoUpdated(todos):
                return [updates.plan(todos)]
            case e.FilesChanged(message_id, call_id, changes):
                self._changes[updates.call_key(message_id, call_id)] += changes
            case e.StepEnded(finish=finish):
                self._finish = finish
            case _:
                pass
        return [updates.remark(text)] if (text := aside(body)) else []

    async def _diffs(self, key: str) -> list[JsonObject]:
        diffs: list[JsonObject] = []
        for change in self._changes.pop(key, [])[:_DIFFS_MAX]:
            old, new = await self._text(change.before), await self._text(change.after)
            if old is not None and new is not None:
                texts = {"oldText": old if change.before else None, "newText": new}
                diffs.append({"type": "diff", "path": change.path, **texts})
        return diffs

    async def _text(self, version: FileVersion | None) -> str | None:
        """Return None for what an editor could not draw."""
        if version is None:
            return ""
        blob = await self._client.call(ops.BLOB, p.OneBlob(self._session_id, version.blob))
        data = base64.b64decode(blob.base64)
        is_drawable = len(data) <= _DIFF_BYTES_MAX and b"\0" not in data
        return data.decode(errors="replace") if is_drawable else None

    async def _ask_permission(self, ask: e.PermissionAsked) -> Decision:
        request = {"sessionId": self._session_id, **updates.permission_request(ask)}
        match await self._editor.request("session/request_permission", request):
            case {"outcome": {"outcome": "selected", "optionId": "once"}}:
                return "once"
            case {"outcome": {"outcome": "selected", "optionId": "always"}}:
                return "always"
            case None:
                return Refusal("The editor could not ask the user for approval.")
            case _:
                return "reject"


async def _turn_down(ask: e.QuestionAsked) -> list[list[str]]:
    return [[_NO_FORM]] * len(ask.questions)
