"""The table of commands, and what a line typed in the editor does."""

import difflib
import os
import re
from collections.abc import Awaitable, Callable

import attrs

from ....protocol import operations as ops
from ....protocol import params as p
from ....protocol.errors import InvalidRequestError
from ....protocol.values import Delivery, Prompt
from ..desk import Desk
from ..drawing.pages import KEYS, pair_blocks, say
from ..mentions import mention, prompt_from
from ..widgets.dialogs import Choice, Pager, Picker, among
from . import reports, sessions, settings

FILES_SUGGESTED = 30
_CALL = re.compile(r"/(\S+)\s*(.*)", re.DOTALL)


@attrs.frozen
class Command:
    name: str
    summary: str
    run: Callable[[Desk, str], Awaitable[None]]
    key: str = ""


async def _help(desk: Desk, _: str) -> None:
    listed = [(choice.label, choice.detail) for choice in _choices(desk)]
    blocks = [*pair_blocks("key", KEYS), say("head", "Commands", "bold"), *pair_blocks("c", listed)]
    await desk.show(Pager("Help", blocks))


async def _palette(desk: Desk, _: str) -> None:
    chosen = await desk.show(Picker("Commands", among(_choices(desk)), verb="run"))
    if chosen and any(chosen == f"/{command.name}" for command in COMMANDS):
        await submit(desk, chosen, "steer")
    elif chosen:
        desk.give_back(f"{chosen} ")  # The user's own commands may take arguments.


async def _editor(desk: Desk, _: str) -> None:
    await desk.app.run_action("edit_outside", desk.app.screen)


async def _quit(desk: Desk, _: str) -> None:
    desk.app.exit()


COMMANDS = (
    Command("new", "Start a new session", sessions.new, "ctrl+n"),
    Command("sessions", "Search and open sessions", sessions.sessions, "ctrl+s"),
    Command("model", "Choose the model", settings.model),
    Command("agent", "Choose the agent", settings.agent),
    Command("inbox", "Edit or withdraw pending prompts", sessions.inbox, "ctrl+q"),
    Command("diff", "Show what this session changed", sessions.diff),
    Command("undo", "Take back the last prompt and its changes", sessions.undo),
    Command("redo", "Bring back what was undone", sessions.redo),
    Command("rewind", "Undo back to an earlier prompt", sessions.rewind),
    Command("fork", "Go on in a copy of this session", sessions.fork),
    Command("compact", "Summarise the history to free the context", sessions.compact),
    Command("allow", "Allow edits and commands for this session, or stop", settings.allow),
    Command(
        "details", "Open or close all output, thoughts and subagents", settings.details, "ctrl+o"
    ),
    Command("subagents", "Open a subagent's session, or its parent", sessions.subagents),
    Command("skills", "Load a skill", settings.skills),
    Command("todos", "Show the whole plan", reports.todos),
    Command("jobs", "List and stop background commands", reports.jobs),
    Command("mcp", "Show the MCP servers", reports.mcp),
    Command("status", "Show the session's usage, and the daemon", reports.status),
    Command("tree", "Watch the daemon's actors and tasks", reports.tree, "ctrl+t"),
    Command("trust", "Review and trust this project's config", settings.trust),
    Command("rename", "Give this session a title", sessions.rename),
    Command("history", "Search earlier prompts", reports.history, "ctrl+r"),
    Command("editor", "Write the prompt in $EDITOR", _editor, "ctrl+g"),
    Command("copy", "Copy the last answer", reports.copy),
    Command("theme", "Switch between light and dark", settings.theme),
    Command("commands", "Search these commands", _palette, "ctrl+p"),
    Command("help", "Show the keys and commands", _help, "f1"),
    Command("quit", "Close the UI. The work goes on", _quit),
)


async def submit(desk: Desk, text: str, delivery: Delivery) -> None:
    """Act on a line from the editor: a command, a shell command or a prompt."""
    if desk.conversation.view and desk.conversation.view.deleted:
        desk.start_afresh()
    conversation, call = desk.conversation, _CALL.match(text)
    if call and await _run_command(desk, call[1], call[2].strip(), delivery):
        return
    if text.startswith("!") and (command := text[1:].strip()):
        session_id = (await conversation.session()).info.id
        await desk.link.call(ops.SHELL, p.RunShell(session_id, command, env=dict(os.environ)))
    else:
        await conversation.send(prompt_from(text, conversation.directory), delivery)


async def _run_command(desk: Desk, name: str, arguments: str, delivery: Delivery) -> bool:
    """Return False if the name is rather the start of a prompt, as `/etc/hosts` is."""
    if command := next((command for command in COMMANDS if command.name == name), None):
        await command.run(desk, arguments)
        return True
    if f"/{name}" not in (choice.value for choice in _choices(desk)):
        await desk.reload_offer()  # It may have been written since the last look.
    if any(command.name == name for command in desk.offer.commands):
        await desk.conversation.send(Prompt(f"/{name} {arguments}"), delivery, command=name)
    elif any(skill.name == name and skill.slash for skill in desk.offer.skills):
        await settings.skills(desk, name)
        if arguments:
            await desk.conversation.send(
                prompt_from(arguments, desk.conversation.directory), delivery
            )
    elif "/" in name:
        return False
    else:
        near = difflib.get_close_matches(f"/{name}", [choice.value for choice in _choices(desk)], 1)
        advice = (
            f"Did you mean {near[0]}?" if near else "Start with a space to send it as a prompt."
        )
        raise InvalidRequestError(f"There is no command /{name}. {advice}")
    return True


async def suggest(desk: Desk, word: str) -> list[Choice[str]]:
    """Complete a `/command` or an `@file`."""
    if word.startswith("/"):
        found = [choice for choice in _choices(desk) if choice.value.startswith(word.casefold())]
        return sorted(found, key=lambda choice: choice.value != word)
    location = desk.conversation.location
    if query := word[1:]:
        request = p.FindFiles(query, limit=FILES_SUGGESTED, location=location)
        entries = (await desk.link.call(ops.FS_FIND, request)).data
    else:
        entries = (await desk.link.call(ops.FS_LIST, p.ListFiles(location=location))).data
    return [Choice(mention(entry.path), entry.path) for entry in entries[:FILES_SUGGESTED]]


def _choices(desk: Desk) -> list[Choice[str]]:
    described = {c.name: c.summary + f" ({c.key})" * bool(c.key) for c in COMMANDS}
    for command in desk.offer.commands:
        described.setdefault(command.name, command.description or command.template)
    for skill in desk.offer.skills:
        if skill.slash:
            described.setdefault(skill.name, skill.description or "Load this skill")
    return [Choice(f"/{name}", f"/{name}", summary) for name, summary in described.items()]
