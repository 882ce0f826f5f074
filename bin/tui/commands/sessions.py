"""Commands that move between sessions, or change the history of one."""

import itertools
import os
from pathlib import Path

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import InvalidRequestError
from ....protocol.ids import wall_clock_ms
from ....protocol.messages import UserMessage
from ....protocol.values import SessionInfo
from ..desk import Desk
from ..drawing.figures import age
from ..drawing.pages import file_diffs, redo_blocks, undo_blocks
from ..view import Pending
from ..widgets.dialogs import Choice, Pager, Picker, among

SESSIONS_LISTED = 100


async def new(desk: Desk, _: str) -> None:
    desk.start_afresh()


async def sessions(desk: Desk, _: str) -> None:
    async def search(query: str) -> list[Choice[str]]:
        request = p.ListSessions(SESSIONS_LISTED, by="updated", search=query or None, roots=True)
        found = {
            info.id: _choice(desk, info) for info in (await desk.link.call(ops.LIST, request)).data
        }
        if query.strip():
            for hit in (await desk.link.call(ops.SEARCH, p.SearchSessions(query))).data:
                found.setdefault(hit.session.id, _choice(desk, hit.session, hit.snippet))
        return sorted(found.values(), key=lambda choice: choice.badge[0] != "waiting")

    if session_id := await desk.show(Picker("Sessions", search, verb="open", live=True)):
        await desk.open(session_id)


async def subagents(desk: Desk, _: str) -> None:
    info = desk.view().info
    request = p.ListSessions(SESSIONS_LISTED, parent_id=info.id)
    choices = [_choice(desk, child) for child in (await desk.link.call(ops.LIST, request)).data]
    if info.parent_id:
        choices.insert(0, Choice(info.parent_id, "Back to the parent session"))
    if session_id := await desk.show(Picker("Subagents", among(choices), verb="open")):
        await desk.open(session_id)


def _choice(desk: Desk, info: SessionInfo, snippet: str = "") -> Choice[str]:
    badge = ("this one", "$muted") if info.id == desk.conversation.id else ("", "")
    if state := desk.active.get(info.id):
        badge = ("waiting", "$warning") if state.waiting else ("running", "$success")
    where = f"{age(wall_clock_ms() - info.time.updated)} · {Path(info.location.directory).name}"
    return Choice(info.id, info.title or "Untitled", snippet or where, badge)


async def inbox(desk: Desk, _: str) -> None:
    async def search(query: str) -> list[Choice[Pending]]:
        pending = [item for item in desk.conversation.pending() if item.admitted]
        return list(await among([Choice(i, i.prompt.text, i.delivery) for i in pending])(query))

    picker = Picker("Inbox", search, verb="edit", live=True, remove=("withdraw", desk.withdraw))
    if item := await desk.show(picker):
        await desk.pull_back(item)


async def rename(desk: Desk, title: str) -> None:
    if not title:
        raise InvalidRequestError("Give the new title: /rename TITLE")
    await desk.link.call(ops.RENAME, p.Rename((await desk.conversation.session()).info.id, title))


async def compact(desk: Desk, _: str) -> None:
    await desk.link.call(ops.COMPACT, p.WithEnv(desk.view().info.id, env=dict(os.environ)))


async def fork(desk: Desk, _: str) -> None:
    view = desk.view()
    messages = view.messages()
    choices: list[Choice[tuple[str | None, str]]] = [Choice((None, ""), "The whole session")]
    for before, message in reversed(list(itertools.pairwise(messages))):
        if isinstance(message, UserMessage):
            choices.append(Choice((before.id, message.text), f"Before: {message.text}"))
    if point := await desk.show(Picker("Fork", among(choices), verb="fork")):
        forked = await desk.link.call(ops.FORK, p.Fork(view.info.id, point[0]))
        await desk.open(forked.data.id)
        desk.give_back(point[1])
        desk.tell("This is the fork. The original is as it was.")


async def diff(desk: Desk, _: str) -> None:
    files = (await desk.link.call(ops.DIFF, p.InSession(desk.view().info.id))).data
    if files:
        await desk.show(Pager("What this session changed", file_diffs(files)))
    else:
        desk.tell("This session has changed no files.")


async def undo(desk: Desk, _: str) -> None:
    await _undo_from(desk, (await _prompts(desk))[-1])


async def rewind(desk: Desk, _: str) -> None:
    choices = [Choice(prompt, prompt.text) for prompt in reversed(await _prompts(desk))]
    if prompt := await desk.show(Picker("Undo back to", among(choices), verb="preview")):
        await _undo_from(desk, prompt)


async def _prompts(desk: Desk) -> list[UserMessage]:
    view = desk.view()
    while not view.prompts() and view.older:
        await desk.conversation.load_older()
    if not view.prompts():
        raise InvalidRequestError("There is nothing to undo.")
    return view.prompts()


async def _undo_from(desk: Desk, prompt: UserMessage) -> None:
    session_id = desk.conversation.id
    request = p.StageRevert(session_id, prompt.id, inclusive=True, preview=True)
    preview = (await desk.link.call(ops.REVERT_STAGE, request)).data
    if await desk.show(Pager("Undo", undo_blocks(prompt.text, preview), verb="undo")):
        await desk.link.call(ops.REVERT_STAGE, p.StageRevert(session_id, prompt.id, inclusive=True))
        # Not into the editor, where a typed /redo would become part of it and be sent.
        desk.memory.remember(prompt.text)
        desk.tell("Undone. ↑ brings the prompt back to edit.")


async def redo(desk: Desk, _: str) -> None:
    info = desk.view().info
    if not info.revert:
        raise InvalidRequestError("There is nothing to redo.")
    if await desk.show(Pager("Redo", redo_blocks(info.revert), verb="redo")):
        await desk.link.call(ops.REVERT_CLEAR, p.InSession(info.id))
